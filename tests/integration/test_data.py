"""File contents: what one node writes, the others read at once."""

import errno
import mmap
import os
import random

from support import (MODES, assert_same, fails_with, in_parallel, noise, opened, write_at,
                     write_durably)
from testbed import GIB, KIB, MIB, TIB, run, wait_until


@MODES
def test_writes_of_any_alignment_show_through_held_descriptors(views, mode):
    a, b, c = views
    model = bytearray()
    with opened(a / "f", mode) as writer, opened(b / "f") as cached, \
            opened(c / "f", os.O_DIRECT) as direct:
        for offset, size in [(0, 1), (1, 510), (511, 2), (4095, 2), (4096, 4096), (512, 512),
                             (20_001, 3), (8191, 70_000), (MIB - 1, MIB + 2), (3, 4 * KIB),
                             (2 * MIB + 7, 1), (100, 3 * MIB)]:
            data = noise(size, offset)
            write_at(writer, data, offset)
            model.extend(bytes(max(0, offset - len(model))))
            model[offset:offset + size] = data
            for reader in (cached, direct, writer):
                assert_same(os.pread(reader, size + 9, offset), model[offset:offset + size + 9])
                assert_same(os.pread(reader, len(model) + 1, 0), model)


@MODES
def test_an_overwrite_that_keeps_size_and_time_is_seen(views, mode):
    a, b, _ = views
    with opened(a / "f", mode) as writer, opened(b / "f") as reader:
        for seed in range(5):
            write_at(writer, noise(64 * KIB, seed), 0)
            os.utime(writer, (1, 1))
            assert_same(os.pread(reader, 64 * KIB, 0), noise(64 * KIB, seed))


@MODES
def test_a_reader_at_the_end_sees_the_file_grow(views, mode):
    a, b, c = views
    with opened(a / "f", mode) as writer, opened(b / "f", mode) as reader:
        size = 0
        for more in (1, 100, 4096, 5000, 300_000):
            assert os.read(reader, MIB) == b""
            size += os.write(writer, noise(more))
            assert (c / "f").stat().st_size == size
            assert_same(os.read(reader, MIB), noise(more))
            assert os.lseek(reader, 0, os.SEEK_END) == size


@MODES
def test_what_was_truncated_away_comes_back_as_zeros(views, mode):
    a, b, c = views
    data = noise(MIB)
    with opened(a / "f", mode) as writer, opened(b / "f", mode) as reader:
        write_at(writer, data, 0)
        assert_same(os.pread(reader, MIB, 0), data)
        os.truncate(c / "f", 5000)
        assert_same(os.pread(reader, MIB, 0), data[:5000])
        os.truncate(c / "f", 9000)
        assert_same(os.pread(reader, MIB, 0), data[:5000] + bytes(4000))
        os.ftruncate(reader, 100)
        write_at(writer, b"end", 20_000)
        assert_same(os.pread(reader, MIB, 0), data[:100] + bytes(19_900) + b"end")
        os.close(os.open(c / "f", os.O_WRONLY | os.O_TRUNC))
        assert os.fstat(writer).st_size == 0 and os.pread(reader, 1, 0) == b""


def test_a_sparse_file_may_be_larger_than_its_volume(views):
    a, b, _ = views
    with opened(a / "f") as writer, opened(b / "f") as reader:
        os.ftruncate(writer, 4 * TIB)
        write_at(writer, b"far", 3 * TIB - 1)
        os.fsync(writer)
        assert os.pread(reader, 5, 3 * TIB - 2) == b"\0far\0"
        assert_same(os.pread(reader, MIB, 4 * GIB), bytes(MIB))
        status = os.fstat(reader)
    assert status.st_size == 4 * TIB and 0 < status.st_blocks * 512 <= 2 * MIB


@MODES
def test_appends_from_all_nodes_lose_nothing(views, mode):
    def line(index, number):
        return b"%d %d %s\n" % (index, number, b"x" * (number * 37 % 300))

    def append(index, view):
        with opened(view / "log", os.O_APPEND | mode) as descriptor:
            for number in range(100):
                os.write(descriptor, line(index, number))

    in_parallel(append, views)
    for view in views:
        lines = (view / "log").read_bytes().splitlines(keepends=True)
        assert len(lines) == 300
        for index in range(3):
            own = [text for text in lines if text.startswith(b"%d " % index)]
            assert own == [line(index, number) for number in range(100)]


@MODES
def test_nodes_write_disjoint_ranges_of_one_file_at_once(views, mode):
    # Neighbouring pieces belong to different nodes, and share blocks and sectors.
    for piece, count in [(256 * KIB, 48), (4 * KIB, 150), (1001, 150)]:
        data = noise(piece * count, piece)

        def write(index, view):
            numbers = list(range(index, count, len(views)))
            random.Random(index).shuffle(numbers)
            with opened(view / str(piece), mode) as descriptor:
                for offset in (number * piece for number in numbers):
                    write_at(descriptor, data[offset:offset + piece], offset)

        in_parallel(write, views)
        for view in views:
            assert_same((view / str(piece)).read_bytes(), data)


@MODES
def test_a_read_is_never_older_than_a_write_that_has_returned(views, mode):
    write_durably(views[0] / "f", bytes(4096))
    written = [0]
    last = 150

    def work(index, view):
        with opened(view / "f", mode) as descriptor:
            while written[0] < last:
                known = written[0]
                if index == 0:
                    try:
                        write_at(descriptor, bytes([known + 1]) * 4096, 0)
                    except BaseException:
                        written[0] = last
                        raise
                    written[0] += 1
                else:
                    assert min(os.pread(descriptor, 4096, 0)) >= known

    in_parallel(work, views)


def test_mapped_pages_follow_writes_from_elsewhere(views):
    a, b, _ = views
    write_durably(a / "f", bytes(8192))
    with opened(a / "f") as plain, opened(b / "f") as mapped, mmap.mmap(mapped, 8192) as pages:
        assert pages[:5] == bytes(5)
        write_at(plain, b"plain", 0)
        assert pages[:5] == b"plain"
        pages[5000:5006] = b"mapped"
        pages.flush()
        assert os.pread(plain, 6, 5000) == b"mapped"


def test_a_guests_disk_moves_from_node_to_node(views):
    run(["qemu-img", "create", "-f", "qcow2", views[0] / "disk", "8G"])
    for index, view in enumerate(views):
        checks = [f"--cmd=read -P {earlier + 1} {earlier}G 3M" for earlier in range(index)]
        run(["qemu-io", "-f", "qcow2", "--nocache", "--aio=native", *checks,
             f"--cmd=write -P {index + 1} {index}G 3M", view / "disk"])
    assert "No errors" in run(["qemu-img", "check", views[0] / "disk"]).stdout


def test_a_full_volume_says_so_and_recovers_when_a_file_goes(new_bed):
    bed = new_bed(nodes=2, size_bytes=128 * MIB)
    a, b = (node.mount_root / "Volume1" for node in bed.nodes)

    def free_bytes(view):
        status = os.statvfs(view)
        return status.f_bavail * status.f_frsize

    empty = free_bytes(b)
    assert 64 * MIB < empty <= os.statvfs(a).f_blocks * os.statvfs(a).f_frsize <= 128 * MIB
    write_durably(a / "kept", noise(MIB))
    with opened(b / "filler", os.O_DIRECT) as filler:
        with fails_with(errno.ENOSPC):
            for _ in range(128):
                os.write(filler, b"\xff" * MIB)
        os.fsync(filler)
    assert (a / "filler").stat().st_size > empty - 8 * MIB and free_bytes(a) < 8 * MIB

    (a / "filler").unlink()
    wait_until("the space to come back", lambda: free_bytes(b) > empty - 8 * MIB)
    # These land in blocks that the filler has used, and must show nothing of it.
    with opened(a / "again") as again:
        for number in range(48):
            write_at(again, b"x", number * MIB + 2000)
    assert_same((b / "again").read_bytes(), (bytes(2000) + b"x").ljust(MIB, b"\0") * 47
                + bytes(2000) + b"x")
    assert_same((b / "kept").read_bytes(), noise(MIB))
