"""A LUN that may be somebody else's is refused and left as it was, unless --force is given."""

import ctypes
import struct
import zlib

import pytest

from outsider import (EXCLUSIVE_ACCESS, GOOD, RESERVATION_CONFLICT, WRITE_EXCLUSIVE,
                      WRITE_EXCLUSIVE_REGISTRANTS_ONLY, Outsider)
from support import assert_shares_files, fingerprint, mentions, names, noise, refusal
from testbed import MIB, Options, run, wait_until

LABEL_OFFSETS = (0, 7 * MIB)
FOREIGN_KEY = 0x1122334455667788


@pytest.fixture
def lone(shared_bed):
    """A cluster of one node, to which each test adds a LUN."""
    return shared_bed(Options(nodes=1, spare_nodes=1, size_bytes=128 * MIB))


def patch(file, offset, data):
    with open(file, "r+b") as image:
        image.seek(offset)
        image.write(data)


def partition(kind):
    return lambda file: run(["sfdisk", "--quiet", file], stdin=f"label: {kind}\n,,L\n")


def make_lvm(file):
    """What pvcreate writes. It takes only block devices."""
    body = struct.pack("<I8s32sQ", 32, b"LVM2 001", b"A" * 32, 512 * MIB).ljust(492, b"\0")
    checksum = zlib.crc32(body, 0xF597A6CF ^ 0xFFFFFFFF) ^ 0xFFFFFFFF
    patch(file, 512, struct.pack("<8sQI", b"LABELONE", 1, checksum) + body)


def make_vmfs(file):
    patch(file, MIB, struct.pack("<II", 0xC001D00D, 5))


def blkid(file):
    """What util-linux finds there."""
    return run(["blkid", "--probe", file], check=False).stdout


# How to make each, what blkid calls it, and what Covol must.
CONTENTS = {
    "mbr": (partition("dos"), "dos", "partition table"),
    "gpt": (partition("gpt"), "gpt", "partition table"),
    "lvm": (make_lvm, "LVM2_member", "LVM"),
    "vmfs": (make_vmfs, "VMFS", "VMFS"),
    "ntfs": (lambda file: run(["mkntfs", "--fast", "--force", file]), "ntfs", "NTFS"),
    "ext4": (lambda file: run(["mkfs.ext4", "-q", file]), "ext4", "ext4"),
    "xfs": (lambda file: run(["mkfs.xfs", "-q", file]), "xfs", "XFS"),
    "unknown": (lambda file: patch(file, 0, noise(MIB)), "", "data"),
}


def listed(node, lun):
    return next(entry for entry in node.query("lun", "list")["luns"] if entry["id"] == lun.id)


def refused_unchanged(bed, lun, *flags):
    """The message with which `volume create` changes nothing."""
    node = bed.nodes[0]
    with Outsider(bed, lun) as outsider:
        def everything():
            return fingerprint(lun), outsider.keys(), outsider.reservation(), names(node, "volume")

        before = everything()
        message = refusal(node, "volume", "create", "Refused", "--lun", lun.id, *flags)
        assert everything() == before
    return message


def force(bed, lun):
    bed.nodes[0].covol("volume", "create", f"Forced{lun.number}", "--lun", lun.id, "--force")
    assert_shares_files(bed.nodes, f"Forced{lun.number}")


@pytest.mark.parametrize("kind", CONTENTS)
def test_only_force_formats_a_lun_that_holds_something(lone, kind):
    make, blkid_name, our_name = CONTENTS[kind]
    lun = lone.target.add_lun(512 * MIB)
    make(lun.file)
    assert blkid_name in blkid(lun.file)
    assert our_name in listed(lone.nodes[0], lun)["contents"]
    assert mentions(refused_unchanged(lone, lun), our_name, "--force")
    force(lone, lun)
    # Or a host's own tools might take the volume for what it was, and "repair" it.
    assert blkid(lun.file) == ""


@pytest.mark.parametrize(
    "kind", [WRITE_EXCLUSIVE, EXCLUSIVE_ACCESS, WRITE_EXCLUSIVE_REGISTRANTS_ONLY])
def test_only_force_takes_a_foreign_reservation(lone, kind):
    lun = lone.target.add_lun(128 * MIB)
    with Outsider(lone, lun) as holder:
        holder.reserve(FOREIGN_KEY, kind)
        assert mentions(refused_unchanged(lone, lun), "reserv", f"{FOREIGN_KEY:x}", "--force")
        assert holder.write(0, bytes(512)) == GOOD
        force(lone, lun)
        assert holder.write(0, bytes(512)) == RESERVATION_CONFLICT
        assert FOREIGN_KEY not in holder.keys()


def test_only_force_formats_another_clusters_volume(new_bed):
    bed = new_bed(nodes=1, spare_nodes=1)
    (theirs,), (ours,), (lun,) = bed.nodes, bed.spare_nodes, bed.target.luns
    bed.start(ours)
    ours.covol("cluster", "init", "other")
    create = ["volume", "create", "Mine", "--lun", lun.id]
    assert mentions(refusal(ours, *create), "--force")
    assert_shares_files([theirs])

    # With the reservation lost, only the label tells.
    bed.stop(theirs)
    bed.target.kill()
    bed.target.start()
    before = fingerprint(lun)
    assert mentions(refusal(ours, *create), "Volume1", "cluster", "--force")
    assert fingerprint(lun) == before
    ours.covol(*create, "--force")
    assert list((ours.mount_root / "Mine").iterdir()) == []
    assert_shares_files([ours], "Mine")


def test_not_even_force_formats_a_lun_of_this_cluster(lone):
    node, lun = lone.nodes[0], lone.target.luns[0]
    (node.mount_root / "Volume1/kept").write_text("kept")
    assert "Volume1" in refusal(node, "volume", "create", "Again", "--lun", lun.id, "--force")
    assert (node.mount_root / "Volume1/kept").read_text() == "kept"


@pytest.mark.parametrize("size_bytes", [4096, 127 * MIB])
def test_not_even_force_formats_a_lun_that_is_too_small(lone, size_bytes):
    lun = lone.target.add_lun(size_bytes)
    assert mentions(refused_unchanged(lone, lun, "--force"), "128 MiB")


def test_a_lun_that_does_not_exist_is_refused(lone):
    message = refusal(lone.nodes[0], "volume", "create", "Nowhere", "--lun", "naa.6000")
    assert mentions(message, "naa.6000", "lun list")


@pytest.mark.parametrize("name", ["../escape", "a/b", "/", "..", ".", "", "a\nb", "Volume1"])
def test_a_bad_volume_name_is_refused(lone, name):
    node, lun = lone.nodes[0], lone.target.add_lun(128 * MIB)
    before = fingerprint(lun), set(node.folder.iterdir()), set(node.mount_root.iterdir())
    result = node.covol("volume", "create", name, "--lun", lun.id, check=False)
    assert result.returncode in (1, 2) and "name" in result.stderr.lower()
    assert (fingerprint(lun), set(node.folder.iterdir()), set(node.mount_root.iterdir())) == before


def set_format_version(lun, version):
    """Rewrites both labels, as docs/disk-format.md describes them."""
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits_withSeed
    xxh3.argtypes = [ctypes.c_char_p, ctypes.c_size_t, ctypes.c_uint64]
    xxh3.restype = ctypes.c_uint64
    for offset in LABEL_OFFSETS:
        with open(lun.file, "rb") as image:
            image.seek(offset)
            label = bytearray(image.read(4096))
        struct.pack_into("<I", label, 32, version)
        checked = bytes(label[16:28 + struct.unpack_from("<I", label, 24)[0]])
        struct.pack_into("<Q", label, 8, xxh3(checked, len(checked), xxh3(bytes(16), 16, 0)))
        patch(lun.file, offset, label)


def test_a_volume_of_an_unknown_format_version_is_left_alone(new_bed):
    bed = new_bed(nodes=1, volumes=2)
    (node,), lun = bed.nodes, bed.target.luns[1]
    (node.mount_root / "Volume2/kept").write_text("kept")
    bed.stop(node)
    set_format_version(lun, 99)
    before = fingerprint(lun)

    node.launch()
    node.await_mounts(["Volume1"])
    wait_until("the reason", lambda: mentions(
        " ".join(node.state_of("Volume2")["reasons"]), "version 99", "upgrade"))
    assert node.state_of("Volume2")["mode"].endswith("UNAVAILABLE")
    bed.stop(node)
    assert fingerprint(lun) == before

    set_format_version(lun, 1)
    bed.start(node)
    assert (node.mount_root / "Volume2/kept").read_text() == "kept"


def test_either_label_is_enough(new_bed):
    bed = new_bed(nodes=1)
    (node,) = bed.nodes
    (node.mount_root / "Volume1/kept").write_text("kept")
    bed.stop(node)
    patch(bed.target.luns[0].file, 0, bytes(MIB))
    bed.start(node)
    assert (node.mount_root / "Volume1/kept").read_text() == "kept"
