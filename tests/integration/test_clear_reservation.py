"""`lun clear-reservation` frees a LUN that nothing uses, and no other."""

import json

from outsider import EXCLUSIVE_ACCESS, Outsider
from support import assert_shares_files, fingerprint, mentions, refusal
from testbed import MIB

FOREIGN_KEY = 0x1122334455667788


def test_a_volume_is_cleared_only_once_its_daemons_are_down(new_bed):
    bed = new_bed(nodes=2, spare_nodes=1, size_bytes=128 * MIB)
    (first, second), (stranger,), (lun,) = bed.nodes, bed.spare_nodes, bed.target.luns
    holder = first.query("lun", "keys", lun.id)["reservation"]
    assert mentions(refusal(first, "lun", "clear-reservation", lun.id, "--force"), "heartbeat")
    result = stranger.covol_alone("lun", "clear-reservation", lun.id, "--force")
    assert result.returncode == 1 and "heartbeat" in result.stderr
    assert first.query("lun", "keys", lun.id)["reservation"] == holder
    assert_shares_files(bed.nodes)

    bed.kill(first, second)
    before = fingerprint(lun)
    result = second.covol("lun", "clear-reservation", lun.id, check=False)
    assert result.returncode == 1 and "--config" in result.stderr
    result = second.covol_alone("--json", "lun", "clear-reservation", lun.id)
    assert result.returncode == 0, result.stderr
    removed = json.loads(result.stdout)
    assert removed["reservation"] == holder
    assert {key["node"] for key in removed["keys"]} == {"node1", "node2"}
    with Outsider(bed, lun) as outsider:
        assert (outsider.keys(), outsider.reservation()) == ([], None)
    assert fingerprint(lun) == before

    bed.start(first, second)
    assert (second.mount_root / "Volume1/from node1").stat().st_size > 0
    assert_shares_files(bed.nodes)


def test_only_force_clears_a_foreign_reservation(new_bed):
    bed = new_bed(nodes=1, volumes=0, spare_luns=1, spare_nodes=1)
    (node,), (lun,) = bed.nodes, bed.target.luns
    clear = ["lun", "clear-reservation", lun.id]
    with Outsider(bed, lun) as holder:
        holder.reserve(FOREIGN_KEY, EXCLUSIVE_ACCESS)
        assert mentions(refusal(node, *clear), f"{FOREIGN_KEY:x}", "type 3", "--force")
        assert mentions(node.covol(*clear, "--force", "--dry-run").stdout,
                        "would be removed", f"{FOREIGN_KEY:x}")
        assert holder.reservation() == (FOREIGN_KEY, EXCLUSIVE_ACCESS)
        assert mentions(node.covol(*clear, "--force").stdout, "Removed", f"{FOREIGN_KEY:x}")
    with Outsider(bed, lun) as outsider:
        assert (outsider.keys(), outsider.reservation()) == ([], None)
    assert "no keys" in node.covol(*clear).stdout
