"""Every fsynced byte is there after all the nodes have stopped, however they stopped."""

import contextlib
import os
import threading

import pytest

from support import (assert_same, assert_shares_files, names, noise, non_owners, opened, snapshot,
                     write_at, write_durably)
from testbed import KIB, MIB, wait_until
from testbed.mounts import mounts_under

RECORD_BYTES = 9 * KIB + 1


def populate(folder, seed):
    (folder / "inner").mkdir(parents=True)
    write_durably(folder / "buffered", noise(5 * MIB + 1, seed))
    write_durably(folder / "draft", noise(MIB, seed + 1), os.O_DIRECT)
    (folder / "draft").rename(folder / "inner/renamed")
    os.link(folder / "buffered", folder / "inner/link")
    (folder / "symlink").symlink_to("inner/renamed")
    (folder / "inner").chmod(0o750)
    with opened(folder / "sparse") as sparse:
        write_at(sparse, b"island", 7 * MIB)
        os.ftruncate(sparse, 9 * MIB)
        os.fsync(sparse)


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_files_outlive_all_the_nodes(new_bed, local, how):
    bed = new_bed(volumes=2)
    for round_number in range(2):
        for seed, node in enumerate(bed.nodes):
            name = f"{node.name}-{round_number}"
            for root in (local, *(node.mount_root / volume for volume in bed.volumes)):
                populate(root / name, 10 * round_number + seed)
        getattr(bed, how)(*bed.nodes)
        bed.start(*reversed(bed.nodes))
        expected = snapshot(local)
        for node in bed.nodes:
            assert len(mounts_under(node.mount_root)) == 2
            for volume in bed.volumes:
                assert snapshot(node.mount_root / volume) == expected
    assert names(bed.nodes[2], "volume") == bed.volumes
    assert_shares_files(bed.nodes)


def test_a_file_that_replaces_another_without_fsync_survives_a_kill(new_bed):
    bed = new_bed()
    folder = non_owners(bed)[0].mount_root / "Volume1"
    write_durably(folder / "settings", b"old")
    (folder / "draft").write_bytes(b"new")
    (folder / "draft").rename(folder / "settings")
    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)
    assert (folder / "settings").read_bytes() == b"new"


class Journal(threading.Thread):
    """Adds records to a file, and counts those that fsync has vouched for, until it fails."""

    def __init__(self, path, flags):
        super().__init__(daemon=True)
        self.path, self.flags, self.durable = path, flags, 0

    def record(self, number):
        return noise(RECORD_BYTES, f"{self.path.name} {number}")

    def run(self):
        with contextlib.suppress(OSError), opened(self.path, self.flags) as descriptor:
            for number in range(20_000):
                write_at(descriptor, self.record(number), number * RECORD_BYTES)
                os.fsync(descriptor)
                self.durable = number + 1


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_an_end_in_the_middle_of_writing_loses_nothing_fsynced(new_bed, how):
    bed = new_bed()
    journals = [Journal(node.mount_root / "Volume1" / f"{node.name}-{flags}", flags)
                for node in bed.nodes for flags in (0, os.O_DIRECT)]
    for journal in journals:
        journal.start()
    wait_until("records from every writer", lambda: all(each.durable >= 30 for each in journals))
    getattr(bed, how)(*bed.nodes)
    for journal in journals:
        journal.join()
    bed.start(*bed.nodes)

    for journal in journals:
        found = (bed.nodes[1].mount_root / "Volume1" / journal.path.name).read_bytes()
        size = journal.durable * RECORD_BYTES
        assert_same(found[:size], b"".join(map(journal.record, range(journal.durable))))
        # The record under way may be there in part, but no bytes from anywhere else.
        tail = found[size:]
        assert len(tail) <= RECORD_BYTES
        assert all(got in (0, wrote) for got, wrote in zip(tail, journal.record(journal.durable)))


def test_a_clean_stop_unmounts_and_keeps_even_what_was_not_fsynced(new_bed):
    bed = new_bed()
    for node in bed.nodes:
        (node.mount_root / "Volume1" / node.name).write_bytes(noise(MIB, node.name))
    assert bed.stop(*bed.nodes) == [0, 0, 0]
    assert mounts_under(bed.folder) == []
    bed.start(*bed.nodes)
    for node in bed.nodes:
        assert_same((bed.nodes[0].mount_root / "Volume1" / node.name).read_bytes(),
                    noise(MIB, node.name))


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_one_node_comes_back_to_what_happened_meanwhile(new_bed, how):
    bed = new_bed()
    leaver, stayer = non_owners(bed)
    write_durably(leaver.mount_root / "Volume1/before", noise(MIB, 1))
    getattr(bed, how)(leaver)
    write_durably(stayer.mount_root / "Volume1/meanwhile", noise(MIB, 2))
    bed.start(leaver)
    assert_same((stayer.mount_root / "Volume1/before").read_bytes(), noise(MIB, 1))
    assert_same((leaver.mount_root / "Volume1/meanwhile").read_bytes(), noise(MIB, 2))
    assert_shares_files(bed.nodes)


def test_files_outlive_the_nodes_and_the_array_together(new_bed):
    bed = new_bed()
    write_durably(bed.nodes[1].mount_root / "Volume1/f", noise(MIB))
    bed.kill(*bed.nodes)
    bed.target.kill()  # It forgets its keys and its reservation.
    bed.target.start()
    bed.start(*bed.nodes)
    assert_same((bed.nodes[2].mount_root / "Volume1/f").read_bytes(), noise(MIB))
    assert bed.nodes[0].query("lun", "keys", bed.target.luns[0].id)["reservation"]["type"] == 5
