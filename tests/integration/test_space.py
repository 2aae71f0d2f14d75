"""A file's space: fallocate, holes, block counts and copy_file_range."""

import errno
import os
import random

import pytest

from space import (BLOCK, COLLAPSE_RANGE, INSERT_RANGE, KEEP_SIZE, PUNCH, ZERO_RANGE, data_ranges,
                   fallocate, free_bytes, used_bytes)
from support import (MODES, NOBODY, as_user, assert_same, fails_with, noise, non_owners, opened,
                     write_at, write_durably)
from testbed import GIB, KIB, MIB, TIB, run, wait_until

FALLOCATE_MODES = [0, KEEP_SIZE, PUNCH, ZERO_RANGE, ZERO_RANGE | KEEP_SIZE]
# Within a sector, across sectors, a block, across blocks, across windows, and past the end.
ODD_RANGES = [(1, 1), (511, 2), (BLOCK, BLOCK), (3 * BLOCK - 1, BLOCK + 2), (20_480, 100),
              (30_001, 2767), (50_000, 70_001), (MIB - 5000, MIB + 10_001), (3 * MIB - 9, 5000),
              (3 * MIB + 70_000, 13)]


def fallocate_both(descriptor, model, mode, offset, length):
    fallocate(descriptor, mode, offset, length)
    if not mode & KEEP_SIZE:
        model.extend(bytes(max(0, offset + length - len(model))))
    if mode not in (0, KEEP_SIZE):
        model[offset:offset + length] = bytes(len(model[offset:offset + length]))


def assert_every_mode_works(views, flags):
    a, b, c = views
    for mode in FALLOCATE_MODES:
        model = bytearray(noise(3 * MIB + 100, mode))
        with opened(a / f"f{mode}", flags) as changer, opened(b / f"f{mode}") as cached:
            write_at(changer, model, 0)
            assert_same(os.pread(cached, 4 * MIB, 0), model)
            for offset, length in ODD_RANGES:
                fallocate_both(changer, model, mode, offset, length)
                start, end = max(0, offset - BLOCK), offset + length + BLOCK
                for reader in (cached, changer):
                    assert_same(os.pread(reader, end - start, start), model[start:end])
        assert_same((c / f"f{mode}").read_bytes(), model)


def assert_random_changes_match_a_model(views, flags):
    chance, model = random.Random(flags), bytearray()
    with opened(views[0] / "f", flags) as a, opened(views[1] / "f", flags) as b, \
            opened(views[2] / "f") as c:
        for step in range(150):
            changer, reader = chance.choices([a, b, c], k=2)
            unit = chance.choice([1, 512, BLOCK])
            offset = chance.randrange(200 * KIB // unit) * unit
            length = chance.randint(1, 40 * KIB // unit) * unit
            kind = chance.choice([*FALLOCATE_MODES, "write", "write", "write", "truncate"])
            if kind == "write":
                write_at(changer, noise(length, step), offset)
                model.extend(bytes(max(0, offset - len(model))))
                model[offset:offset + length] = noise(length, step)
            elif kind == "truncate":
                os.ftruncate(changer, offset)
                model = model[:offset].ljust(offset, b"\0")
            else:
                fallocate_both(changer, model, kind, offset, length)
            copy = bytearray(len(model))
            for start, end in data_ranges(reader):
                assert start % BLOCK == 0 and (end % BLOCK == 0 or end == len(model))
                copy[start:end] = model[start:end]
            assert_same(copy, model)
            assert_same(os.pread(reader, MIB, 0), model)


def copy(source, target, length, source_offset=0, target_offset=0):
    """As cp and QEMU do: each call asks for all that is left, and must make progress."""
    done = 0
    while done < length:
        step = os.copy_file_range(source, target, length - done, source_offset + done,
                                  target_offset + done)
        assert 0 < step <= length - done
        done += step


@MODES
def test_every_mode_of_fallocate_takes_odd_ranges(views, mode):
    assert_every_mode_works(views, mode)


@MODES
def test_random_changes_of_space_from_all_nodes_match_a_model(views, mode):
    assert_random_changes_match_a_model(views, mode)


def test_space_changes_alike_while_files_are_redirected(new_bed):
    bed = new_bed()
    bed.nodes[0].covol("volume", "redirect", "Volume1", "on")
    for node in non_owners(bed):
        node.await_mode("Volume1", "FILE_REDIRECTED")
    views = [node.mount_root / "Volume1" for node in [*non_owners(bed), bed.owner("Volume1")]]
    assert_every_mode_works(views, os.O_DIRECT)
    assert_random_changes_match_a_model(views, 0)
    with opened(views[0] / "f") as source, opened(views[0] / "copy") as target:
        copy(source, target, os.fstat(source).st_size)
        assert data_ranges(target) == data_ranges(source)
    assert_same((views[1] / "copy").read_bytes(), (views[2] / "f").read_bytes())


def test_reserved_space_counts_as_used_and_is_a_hole_until_written(views):
    a, b, c = views
    with opened(a / "f") as first, opened(b / "f", os.O_DIRECT) as second:
        fallocate(first, 0, 0, 8 * MIB)
        fallocate(first, KEEP_SIZE, 8 * MIB, 4 * MIB)
        assert (os.fstat(second).st_size, used_bytes(second)) == (8 * MIB, 12 * MIB)
        assert data_ranges(second) == []
        write_at(second, noise(BLOCK), MIB)
        assert data_ranges(first) == [(MIB, MIB + BLOCK)]
        write_at(second, noise(BLOCK), 9 * MIB)
        assert used_bytes(c / "f") == 12 * MIB
        os.ftruncate(first, 2 * MIB)
        assert used_bytes(c / "f") == 2 * MIB


def test_block_counts_follow_writes_and_punches_that_were_not_synced(views):
    a, b, _ = views
    with opened(a / "f") as writer, opened(b / "f") as other:
        os.ftruncate(writer, GIB)
        assert used_bytes(other) == 0
        write_at(writer, b"x", 5 * MIB)
        write_at(writer, noise(10 * BLOCK), 0)
        assert used_bytes(writer) == used_bytes(other) == 11 * BLOCK
        fallocate(writer, PUNCH, 1, 4 * BLOCK)  # Three whole blocks.
        assert used_bytes(writer) == used_bytes(other) == 8 * BLOCK
        fallocate(other, ZERO_RANGE, 0, 20 * BLOCK)
        assert used_bytes(writer) == used_bytes(other) == 21 * BLOCK
        fallocate(other, PUNCH, 0, GIB)
        assert used_bytes(writer) == used_bytes(other) == 0


def test_the_volume_counts_what_is_reserved_and_what_is_punched(views):
    a, b, _ = views
    with opened(a / "f") as descriptor:
        before = free_bytes(b)
        fallocate(descriptor, 0, 0, 512 * MIB)
        wait_until("the space to go", lambda: free_bytes(b) < before - 400 * MIB)
        fallocate(descriptor, PUNCH, 0, 512 * MIB)
        wait_until("the space to return", lambda: free_bytes(b) > before - 100 * MIB)


def test_fallocate_refuses_what_cannot_be_done(views):
    with opened(views[1] / "f") as descriptor:
        write_at(descriptor, noise(2 * BLOCK), 0)
        for code, mode, offset, length in [(errno.EOPNOTSUPP, COLLAPSE_RANGE, 0, BLOCK),
                                           (errno.EOPNOTSUPP, INSERT_RANGE, 0, BLOCK),
                                           (errno.EFBIG, 0, 2**62, 1),
                                           (errno.ENOSPC, 0, 0, TIB)]:
            with fails_with(code):
                fallocate(descriptor, mode, offset, length)
        assert_same(os.pread(descriptor, 2 * BLOCK, 0), noise(2 * BLOCK))
    (views[1] / "f").unlink()
    wait_until("what was reserved to return", lambda: free_bytes(views[1]) > GIB)


def test_a_users_fallocate_counts_as_a_write(views):
    a, b, c = views
    write_durably(a / "f", noise(BLOCK))
    (a / "f").chmod(0o6777)
    os.utime(a / "f", (1, 1))
    with as_user(NOBODY, NOBODY), opened(b / "f") as descriptor:
        fallocate(descriptor, PUNCH, 0, BLOCK)
    status = (c / "f").stat()
    assert status.st_mode & 0o7777 == 0o777 and status.st_mtime > 1


@MODES
def test_seeking_finds_writes_that_were_not_synced(views, mode):
    a, b, _ = views
    with opened(a / "f", mode) as writer, opened(b / "f", mode) as other:
        assert data_ranges(other) == []
        write_at(writer, b"x", 5000)
        write_at(writer, noise(MIB), GIB - 1)
        write_at(writer, b"end", TIB)
        for descriptor in (writer, other):
            assert data_ranges(descriptor) == [
                (BLOCK, 2 * BLOCK), (GIB - BLOCK, GIB + MIB), (TIB, TIB + 3)]
            assert os.lseek(descriptor, 5001, os.SEEK_DATA) == 5001
            assert os.lseek(descriptor, 9001, os.SEEK_HOLE) == 9001
            for whence in (os.SEEK_DATA, os.SEEK_HOLE):
                with fails_with(errno.ENXIO):
                    os.lseek(descriptor, TIB + 3, whence)


@MODES
def test_copy_file_range_takes_odd_ranges_and_replaces_data_with_holes(views, mode):
    a, b, c = views
    data, model = bytearray(3 * MIB), bytearray(noise(2 * MIB, 1))
    with opened(a / "from", mode) as writer, opened(b / "from", mode) as source, \
            opened(b / "to", mode) as target, opened(c / "to") as cached:
        for offset, length in [(0, 70_000), (MIB - 3, 9000), (3 * MIB - 5000, 5000)]:
            data[offset:offset + length] = noise(length, offset)
            write_at(writer, noise(length, offset), offset)
        write_at(target, model, 0)
        # The kernel cuts a copy short at the size that it knows, and cp and QEMU ask first too.
        assert os.fstat(source).st_size == len(data)
        for start, length, to in [(1, 1, 0), (100, 8000, 4095), (60_000, MIB, 333),
                                  (2 * MIB, MIB, 2 * MIB - 7), (MIB + 50_000, 9000, 3 * MIB - 7)]:
            copy(source, target, length, start, to)
            model[to:to + length] = data[start:start + length]
            assert_same(os.pread(cached, 4 * MIB, 0), model)
        copy(target, target, 5000, 0, 50_001)
        model[50_001:55_001] = model[:5000]
        assert os.copy_file_range(source, target, 100, 3 * MIB - 1, 0) == 1
        assert os.copy_file_range(source, target, 100, 3 * MIB, 0) == 0
        assert_same(os.pread(cached, 4 * MIB, 0), data[-1:] + model[1:])


@pytest.mark.parametrize("length", [4 * GIB, 4 * GIB + 1])
def test_a_copy_beyond_32_bits_is_whole_and_keeps_its_holes(views, length):
    a, b, c = views
    places = [0, GIB - 2, 2 * GIB - 2, 3 * GIB + 12_345, length - 4]
    with opened(a / "from") as writer:
        for offset in places:
            write_at(writer, noise(4, offset), offset)
    with opened(b / "from") as source, opened(b / "to") as target, opened(c / "to") as reader:
        copy(source, target, length)
        assert os.fstat(reader).st_size == length
        assert data_ranges(reader) == data_ranges(source) and used_bytes(reader) < MIB
        assert [os.pread(reader, 4, at) for at in places] == [noise(4, at) for at in places]


def test_cp_copies_from_one_volume_to_another(views):
    write_durably(views[0] / "f", noise(MIB + 1))
    other = views[1].parents[1] / "Volume2" / views[1].name
    run(["cp", views[1] / "f", other])
    assert_same(other.read_bytes(), noise(MIB + 1))
