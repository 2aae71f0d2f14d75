"""`lun validate` tells an array that fences from one that does not, and leaves no trace."""

import json

import pytest

from istgt import running_istgt
from outsider import GOOD, WRITE_EXCLUSIVE_REGISTRANTS_ONLY, Outsider
from support import assert_same, assert_shares_files, mentions, names, noise, refusal
from testbed import MIB, Options, run

LUN_BYTES = 128 * MIB
FOREIGN_KEY = 0x1122334455667788


@pytest.fixture
def lone(shared_bed):
    return shared_bed(Options(nodes=1, spare_nodes=1, paths=2, size_bytes=LUN_BYTES))


def test_tgt_passes_and_its_lun_is_left_as_it_was(lone):
    node, lun = lone.nodes[0], lone.target.add_lun(LUN_BYTES)
    # Only a LUN's ends are searched for data.
    contents = bytes(8 * MIB) + noise(MIB) + bytes(LUN_BYTES - 9 * MIB)
    lun.file.write_bytes(contents)
    report = node.query("lun", "validate", lun.id)
    assert report["passed"]
    assert {check["result"] for check in report["checks"]} == {"CHECK_RESULT_PASSED"}
    assert report["paths"] == lone.target.portals
    assert (report["barrier"]["method"], report["barrier"]["weak"]) == ("lun-reset", False)
    assert (report["unmap"], report["volatile_cache"]) == ("UNMAP_FENCING_NOT_FENCED", True)
    assert mentions(node.covol("lun", "validate", lun.id).stdout,
                    "takeover", "gets past the fence", "nop_interval", "The array passed")
    assert_same(lun.file.read_bytes(), contents)
    with Outsider(lone, lun) as outsider:
        assert (outsider.keys(), outsider.reservation()) == ([], None)
    assert_shares_files([node])


def test_a_volume_on_tgt_is_kept_from_unmapping(lone):
    node = lone.nodes[0]
    report = node.query("volume", "settings", "Volume1")
    assert report["unmap_fencing"] == "UNMAP_FENCING_NOT_FENCED"
    assert mentions(node.covol("volume", "settings", "Volume1").stdout, "gets past the fence")
    assert mentions(refusal(node, "volume", "set", "Volume1", "unmap", "on"), "fenced host's UNMAP")


def test_only_a_spare_lun_is_validated(lone):
    node = lone.nodes[0]
    assert mentions(refusal(node, "lun", "validate", lone.target.luns[0].id), "Volume1", "blank")
    assert mentions(refusal(node, "lun", "validate", "naa.6000"), "lun list")

    lun = lone.target.add_lun(LUN_BYTES)
    with Outsider(lone, lun) as holder:
        holder.reserve(FOREIGN_KEY, WRITE_EXCLUSIVE_REGISTRANTS_ONLY)
        assert mentions(refusal(node, "lun", "validate", lun.id), "reserved", f"{FOREIGN_KEY:x}")
        assert holder.keys() == [FOREIGN_KEY]
        assert holder.write(0, bytes(512)) == GOOD

    lun = lone.target.add_lun(LUN_BYTES)
    run(["mkfs.ext4", "-q", lun.file])
    assert mentions(refusal(node, "lun", "validate", lun.id), "ext4")


def test_istgt_fails_and_gets_no_volume(new_bed, local):
    bed = new_bed(nodes=1, volumes=0)
    (node,) = bed.nodes
    with running_istgt(bed, local) as istgt:
        bed.stop(node)
        node.configure(portal={"address": istgt.portal})
        bed.start(node)
        (lun,) = node.query("lun", "list")["luns"]

        def assert_untouched(contents):
            assert node.query("lun", "keys", lun["id"]) == {"keys": []}
            assert_same(istgt.file.read_bytes(), contents)
            assert names(node, "volume") == []

        result = node.covol("--json", "lun", "validate", lun["id"], check=False)
        assert result.returncode == 1 and "failed validation" in result.stderr, result.stderr
        report = json.loads(result.stdout)
        failed = {check["name"]: check["detail"] for check in report["checks"]
                  if check["result"] == "CHECK_RESULT_FAILED"}
        assert not report["passed"] and "register" not in failed
        assert "an evicted host can write" in failed["evict"]
        assert "succeeds" in failed["absent-key"]
        assert "both won" in failed["race"]
        # It drops every session at a LUN RESET, which must not cost us the report.
        assert "'reset' was cut short" in report["checks"][-1]["detail"]
        assert_untouched(bytes(LUN_BYTES))

        create = ["volume", "create", "Unsafe", "--lun", lun["id"]]
        assert "cannot be trusted to fence" in refusal(node, *create)
        assert_untouched(bytes(LUN_BYTES))
        with istgt.file.open("r+b") as image:
            image.write(noise(2 * MIB))
        assert "cannot be trusted to fence" in refusal(node, *create, "--force")
        assert_untouched(noise(2 * MIB).ljust(LUN_BYTES, b"\0"))
