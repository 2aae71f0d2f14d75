"""A volume that is full, and a thin array whose pool is."""

import contextlib
import errno
import os

import pytest

from faults import VOLUME, cast, term
from proxy import ThinPool
from qemu import qemu_io
from space import BLOCK, PUNCH, ZERO_RANGE, fallocate, free_bytes
from support import (MODES, assert_same, assert_shares_files, fails_with, in_parallel, noise,
                     opened, write_at, write_durably)
from testbed import KIB, MIB, run, wait_until

VOLUME_BYTES = 128 * MIB
CATALOG_GROWTH_BYTES = MIB
WRITE, WRITE_16, UNMAP, WRITE_SAME, WRITE_SAME_16 = 0x2A, 0x8A, 0x42, 0x41, 0x93


@pytest.fixture
def bed(new_bed):
    return new_bed(size_bytes=VOLUME_BYTES)


@pytest.fixture
def views(bed):
    """Those of two members, and the owner's."""
    owner, members = cast(bed, "owner")
    return [node.mount_root / VOLUME for node in (*members, owner)]


def fill(path, flags=os.O_DIRECT):
    """Until not one block more fits. Gives how much was written, all of which lasts."""
    size = 0
    with opened(path, flags) as descriptor:
        for piece in (MIB, 64 * KIB, BLOCK):
            with fails_with(errno.ENOSPC):
                while size <= VOLUME_BYTES:
                    size += os.pwrite(descriptor, b"\xff" * piece, size)
        os.fsync(descriptor)
    assert path.stat().st_size == size
    return size


def await_free(view, size_bytes):
    wait_until("the space to return", lambda: free_bytes(view) >= size_bytes - CATALOG_GROWTH_BYTES)


@MODES
def test_space_runs_out_only_when_idle_nodes_have_given_theirs_back(views, mode):
    a, b, c = views
    empty = free_bytes(a)
    with opened(b / "idle", mode) as member, opened(c / "idle too", mode) as owner:
        for descriptor in (member, owner):
            for number in range(4):
                write_at(descriptor, noise(BLOCK), number * 8 * MIB)
        assert fill(a / "filler", mode) >= empty - CATALOG_GROWTH_BYTES
        for descriptor in (member, owner):
            for offset in (BLOCK, 100 * MIB):
                with fails_with(errno.ENOSPC):
                    write_at(descriptor, noise(BLOCK), offset)
            assert_same(os.pread(descriptor, 2 * BLOCK, 0), noise(BLOCK) + bytes(BLOCK))
            write_at(descriptor, noise(BLOCK, 1), 0)
            os.fsync(descriptor)
    for view in views:
        wait_until("statfs to say so", lambda: free_bytes(view) == 0)


def test_the_status_and_the_timeline_tell_of_a_full_volume(bed, views):
    node = bed.nodes[0]
    wait_until("the space to return", lambda: "has only" not in node.covol("status").stdout)
    fill(views[0] / "filler")
    wait_until("a problem", lambda: f"{VOLUME} has only" in node.covol("status").stdout)
    wait_until("an event", lambda: "out-of-space" in node.covol("events").stdout)


def test_nodes_that_fill_a_volume_together_use_all_of_it(views):
    empty = free_bytes(views[0])
    sizes = in_parallel(lambda index, view: fill(view / str(index)), views)
    assert sum(sizes) >= empty - CATALOG_GROWTH_BYTES


def test_each_way_of_freeing_space_works_on_a_full_volume(views):
    a, b, c = views
    empty = free_bytes(a)
    for name in ("deleted", "truncated", "punched", "replaced"):
        write_durably(a / name, noise(8 * MIB))
    (a / "small").touch()

    def punch():
        with opened(b / "punched") as descriptor:
            fallocate(descriptor, PUNCH, 1, 8 * MIB)

    fill(a / "filler")
    for turn, free in enumerate([(b / "deleted").unlink, lambda: os.truncate(b / "truncated", 1),
                                 punch, lambda: (b / "small").rename(b / "replaced")]):
        free()
        await_free(c, 8 * MIB)
        assert fill(views[turn % 3] / f"filler {turn}") >= 8 * MIB - CATALOG_GROWTH_BYTES
    for path in list(b.iterdir()):
        path.unlink()
    await_free(a, empty)


def test_reserved_space_shows_no_old_data_and_stays_writable(bed, views):
    a, b, c = views
    size = 8 * MIB
    old_bytes = fill(a / "old")
    (a / "old").unlink()
    await_free(a, old_bytes)
    with opened(a / "disk") as descriptor:
        fallocate(descriptor, 0, 0, size // 2)
        fallocate(descriptor, ZERO_RANGE, size // 2, size // 2)
        os.fsync(descriptor)
    fill(c / "filler")
    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)
    fill(c / "what the crash has freed")

    model = bytearray(size)
    with opened(a / "disk", os.O_DIRECT) as first, opened(b / "disk") as second:
        with fails_with(errno.ENOSPC):
            fallocate(first, 0, size, MIB)
        for number, offset in enumerate(range(700, size - BLOCK, 5 * BLOCK + 1)):
            model[offset:offset + 600] = noise(600, number)
            write_at(first if offset < size // 3 else second, noise(600, number), offset)
        os.fsync(first)
        assert_same((c / "disk").read_bytes(), model)
        fallocate(second, ZERO_RANGE, 0, size)
        write_at(first, noise(size), 0)
        os.fsync(first)
    assert_same((c / "disk").read_bytes(), noise(size))


def test_qemu_is_told_that_there_is_no_space_and_then_goes_on(views):
    a, b, _ = views
    run(["qemu-img", "create", "-f", "qcow2", a / "disk", "1G"])
    with qemu_io(a / "disk", "-f", "qcow2", "--nocache", "--aio=native") as disk:
        disk.do("write -P 1 0 1M")
        fill(b / "filler")
        assert "No space left on device" in disk.attempt("write -P 2 1M 1M")
        (b / "filler").unlink()
        await_free(a, 8 * MIB)
        disk.do("write -P 2 1M 1M", "flush", "read -P 1 0 1M", "read -P 2 1M 1M")
    # QEMU itself leaks the clusters of a failed write, for which the status is 3.
    assert run(["qemu-img", "check", b / "disk"], check=False).returncode in (0, 3)


@pytest.mark.parametrize("role", ["owner", "member", "redirected"])
def test_a_thin_array_that_runs_out_gives_enospc_and_nothing_worse(proxied, role):
    bed, proxies = proxied
    node, others = cast(bed, "owner" if role == "owner" else "member")
    if role == "redirected":
        bed.stop(node)
        proxies[node].refusing = True
        bed.start(node)
    here, there = (each.mount_root / VOLUME for each in (node, others[-1]))
    before = term(node)
    with contextlib.ExitStack() as stack:
        disk = stack.enter_context(opened(here / "disk", os.O_DIRECT))
        write_at(disk, noise(MIB), 0)
        os.fsync(disk)
        pool = ThinPool(bed.target.luns[0], 4 * MIB)
        for proxy in proxies.values():
            proxy.pool = pool

        size = fill(here / "filler")
        assert MIB <= size <= 4 * MIB
        for descriptor in (disk, stack.enter_context(opened(there / "buffered"))):
            with fails_with(errno.ENOSPC):
                write_at(descriptor, noise(MIB, 1), 8 * MIB)
        write_at(disk, noise(MIB, 2), 0)
        os.fsync(disk)
        for number in range(100):
            (here / f"{number}").mkdir()
            (there / f"{number}").rename(there / f"{number}".ljust(200, "x"))
        (there / "buffered").unlink()
        assert_same((there / "disk").read_bytes()[:MIB], noise(MIB, 2))

        pool.size_bytes += 64 * MIB
        write_at(disk, noise(MIB, 3), 8 * MIB)
        os.fsync(disk)
    assert_same((there / "disk").read_bytes(), noise(MIB, 2) + bytes(7 * MIB) + noise(MIB, 3))
    assert_same((there / "filler").read_bytes(), b"\xff" * size)
    assert len(os.listdir(there)) == 102 and term(node) == before
    assert_shares_files(bed.nodes)


def test_nothing_is_unmapped_on_an_array_whose_fence_lets_unmap_pass(proxied):
    bed, proxies = proxied
    for node in bed.nodes:
        view = node.mount_root / VOLUME
        empty = free_bytes(view)
        write_durably(view / "f", noise(MIB) * 16)
        with opened(view / "f") as descriptor:
            fallocate(descriptor, PUNCH, 0, 4 * MIB)
            fallocate(descriptor, ZERO_RANGE, 4 * MIB, 4 * MIB)
        (view / "f").unlink()
        await_free(view, empty)
    bed.stop(*bed.nodes)
    for proxy in proxies.values():
        assert proxy.operations & {WRITE, WRITE_16}
        assert proxy.operations.isdisjoint({UNMAP, WRITE_SAME, WRITE_SAME_16})
