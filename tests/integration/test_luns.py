"""Data goes straight to the LUN, which only the cluster can write, whatever shape it has."""

import os

import pytest

from outsider import RESERVATION_CONFLICT, WRITE_EXCLUSIVE_REGISTRANTS_ONLY, Outsider
from support import (MODES, assert_same, assert_shares_files, noise, non_owners, opened, write_at,
                     write_durably)
from testbed import KIB, MIB, TIB, run


def node_keys(bed):
    nodes = bed.nodes[0].query("node", "list")["nodes"]
    return {node["name"]: int(node["key"], 16) for node in nodes}


def read_from_lun(node, lun, path):
    """A file, put together from the LUN's own bytes by `file map`."""
    answer = node.query("file", "map", path)
    contents = bytearray(int(answer["size_bytes"]))
    with open(lun.file, "rb") as image:
        for extent in answer["extents"]:
            start, length = int(extent["file_offset_bytes"]), int(extent["length_bytes"])
            image.seek(int(extent["lun_offset_bytes"]))
            contents[start:start + length] = image.read(length)
    return contents[:int(answer["size_bytes"])]


@MODES
def test_the_owner_receives_under_5_percent_of_what_another_node_writes(bed, mode):
    owner, writer = bed.owner("Volume1"), non_owners(bed)[0]
    piece = noise(MIB)
    owner_before, target_before = owner.received_bytes(), bed.target.received_bytes()
    with opened(writer.mount_root / f"Volume1/large{mode}", mode) as descriptor:
        for number in range(128):
            write_at(descriptor, piece, number * MIB)
        os.fsync(descriptor)
    assert owner.received_bytes() - owner_before < 0.05 * 128 * MIB
    assert bed.target.received_bytes() - target_before >= 128 * MIB
    assert_same((owner.mount_root / f"Volume1/large{mode}").read_bytes(), piece * 128)


def test_file_map_points_at_the_files_bytes_on_the_lun(bed):
    writer, asker = non_owners(bed, "Volume2")
    (writer.mount_root / "Volume2/a b").mkdir()
    with opened(writer.mount_root / "Volume2/a b/mapped") as descriptor:
        for offset, size in [(9 * MIB + 5, 70_000), (0, 2 * MIB), (5 * MIB, 1)]:
            write_at(descriptor, noise(size, offset), offset)
        os.fsync(descriptor)
        expected = os.pread(descriptor, 10 * MIB, 0)
    assert_same(read_from_lun(asker, bed.target.luns[1], "Volume2/a b/mapped"), expected)
    extents = asker.query("file", "map", "Volume2/a b/mapped")["extents"]
    assert sum(int(extent["length_bytes"]) for extent in extents) < 3 * MIB


def test_a_file_may_have_thousands_of_extents(bed):
    writer, reader = non_owners(bed)
    count = 6000
    with opened(writer.mount_root / "Volume1/scattered", os.O_DIRECT) as descriptor:
        for number in range(count):
            write_at(descriptor, noise(4 * KIB, number), number * 8 * KIB)
        os.fsync(descriptor)
    expected = bytes(4 * KIB).join(noise(4 * KIB, number) for number in range(count))
    assert_same((reader.mount_root / "Volume1/scattered").read_bytes(), expected)
    assert_same(read_from_lun(reader, bed.target.luns[0], "Volume1/scattered"), expected)


def test_an_outsider_sees_three_keys_and_the_owners_reservation(bed):
    keys = node_keys(bed)
    assert len(set(keys.values())) == 3
    for lun in bed.target.luns[:2]:
        owner = bed.owner(lun.volume).name
        with Outsider(bed, lun) as outsider:
            assert outsider.keys() == sorted(keys.values())
            assert outsider.reservation() == (keys[owner], WRITE_EXCLUSIVE_REGISTRANTS_ONLY)
        told = bed.nodes[2].query("lun", "keys", lun.id)
        assert {entry["node"]: int(entry["key"], 16) for entry in told["keys"]} == keys
        assert (told["reservation"]["node"], told["reservation"]["type"]) == (owner, 5)


def test_an_outsiders_write_is_refused(bed):
    node, lun = bed.nodes[1], bed.target.luns[0]
    write_durably(node.mount_root / "Volume1/guarded", b"\x55" * 4096)
    offset = int(node.query("file", "map", "Volume1/guarded")["extents"][0]["lun_offset_bytes"])
    with Outsider(bed, lun) as outsider:
        assert outsider.write(offset // 512, bytes(4096)) == RESERVATION_CONFLICT

    def qemu_io(command):
        words = ["qemu-io", "-f", "raw", "-c", f"{command} {offset} 4k", lun.url]
        return run(bed.spare_nodes[0].command(words), check=False)

    assert "write failed" in qemu_io("write -P 0").stdout
    assert qemu_io("read -P 0x55").returncode == 0


def test_the_reservation_stays_when_the_last_node_stops(new_bed):
    bed = new_bed(nodes=2, spare_nodes=1)
    bed.stop(*bed.nodes)
    with Outsider(bed, bed.target.luns[0]) as outsider:
        assert outsider.write(0, bytes(512)) == RESERVATION_CONFLICT


def test_volumes_keep_their_files_apart(bed):
    for volume in bed.volumes:
        write_durably(bed.nodes[1].mount_root / volume / "same name", noise(MIB, volume))
    for lun in bed.target.luns[:2]:
        expected = noise(MIB, lun.volume)
        assert_same((bed.nodes[2].mount_root / lun.volume / "same name").read_bytes(), expected)
        assert_same(read_from_lun(bed.nodes[0], lun, f"{lun.volume}/same name"), expected)


def test_sectors_of_4096_bytes_take_writes_of_any_size(new_bed):
    bed = new_bed(sector_bytes=4096)
    assert bed.nodes[0].query("lun", "list")["luns"][0]["sector_bytes"] == 4096
    model = bytearray(noise(20 * KIB))
    write_durably(bed.nodes[0].mount_root / "Volume1/f", model)
    for node, (offset, size) in zip(bed.nodes, [(512, 512), (4095, 2), (7680, 5120)]):
        with opened(node.mount_root / "Volume1/f", os.O_DIRECT) as descriptor:
            model[offset:offset + size] = noise(size, offset)
            write_at(descriptor, noise(size, offset), offset)
            assert_same(os.pread(descriptor, 20 * KIB, 1), model[1:])
    assert_shares_files(bed.nodes)


def test_a_node_registers_its_one_key_on_each_path(new_bed):
    bed = new_bed(paths=2, networks=2, spare_nodes=1)
    (lun,) = bed.nodes[1].query("lun", "list")["luns"]
    assert (lun["id"], len(lun["paths"])) == (bed.target.luns[0].id, 2)
    assert_shares_files(bed.nodes)
    with Outsider(bed, bed.target.luns[0]) as outsider:
        assert outsider.keys() == sorted(2 * list(node_keys(bed).values()))


@pytest.mark.parametrize("chap", ["one-way", "mutual"])
def test_chap_lets_the_nodes_in(new_bed, chap):
    assert_shares_files(new_bed(nodes=2, chap=chap).nodes)


def test_a_cap_on_transfers_splits_large_requests(new_bed):
    bed = new_bed(nodes=2)
    (node,) = non_owners(bed)
    bed.stop(node)
    node.configure(iscsi={"max_transfer_size": "8 kib"})
    bed.start(node)
    data = noise(32 * MIB)
    with opened(node.mount_root / "Volume1/large", os.O_DIRECT) as descriptor:
        reads_before, writes_before = bed.target.commands_served()
        write_at(descriptor, data, 0)
        assert_same(os.pread(descriptor, len(data), 0), data)
        reads, writes = bed.target.commands_served()
    assert min(reads - reads_before, writes - writes_before) >= len(data) // (8 * KIB)
    assert_shares_files(bed.nodes)


def test_formatting_64_tib_writes_next_to_nothing(new_bed):
    bed = new_bed(nodes=2, size_bytes=64 * TIB)
    assert bed.target.luns[0].file.stat().st_blocks * 512 < 64 * MIB
    status = os.statvfs(bed.nodes[1].mount_root / "Volume1")
    assert 63.9 * TIB < status.f_bavail * status.f_frsize <= 64 * TIB
    assert_shares_files(bed.nodes)
