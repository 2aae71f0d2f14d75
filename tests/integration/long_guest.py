"""A Linux guest writes and verifies data on an image, and never sees an error."""

import errno
import os

import pytest

from faults import RESENDS, VOLUME, await_owner_among, cast
from guest import Guest, NbdGuest, VhostGuest
from qemu import qemu_img
from space import fallocate, free_bytes
from support import fails_with, opened
from testbed import GIB, MIB, run, wait_until

EXTRA_SECONDS = 900
IMAGE = f"{VOLUME}/guest.qcow2"


def boot(node, local, drive):
    qemu_img("create", "-f", "qcow2", node.mount_root / IMAGE, "4G")
    return Guest(node, local, IMAGE, drive)


def finish_and_check(guest, other, local):
    guest.finish()
    assert "No errors" in qemu_img("check", other.mount_root / IMAGE)
    qemu_img("convert", other.mount_root / IMAGE, local / "raw")
    run(["e2fsck", "-f", "-n", local / "raw"])


@pytest.mark.parametrize("drive", ["cache=none,aio=io_uring", "cache=writeback,aio=threads"])
def test_a_guest_migrates_outlives_the_owner_and_loses_its_paths(new_bed, local, drive):
    bed = new_bed(paths=2)
    bed.nodes[0].covol("cluster", "set", "cache_size", "256M")
    bed.nodes[0].covol("volume", "set", VOLUME, "cache", "on")
    bed.await_health()
    owner, (first, second) = cast(bed, "owner")
    guest = boot(first, local, f"{drive},werror=report,rerror=report")
    for node in [second, first] * 4 + [owner, first]:
        guest.migrate(node)

    bed.kill(owner)
    guest.await_progress()
    successor = await_owner_among([first, second])
    bed.start(owner)
    successor.covol("volume", "move", VOLUME, "--to", owner.name)
    guest.migrate(second, meanwhile=lambda: bed.kill(owner))
    bed.start(owner)
    bed.await_health()

    second.cut("storage", 1)
    second.await_paths(VOLUME, "down", "active")
    guest.await_progress()
    second.cut("storage", 2)
    second.await_mode(VOLUME, "BLOCK_REDIRECTED")
    guest.await_progress()
    guest.migrate(first)
    guest.migrate(second)
    second.heal("storage")
    second.await_mode(VOLUME, "DIRECT")
    guest.await_progress()
    finish_and_check(guest, first, local)


def test_a_guest_on_vhost_user_migrates_outlives_the_owner_and_loses_its_paths(new_bed, local):
    bed = new_bed()
    owner, (first, second) = cast(bed, "owner")
    image = f"{VOLUME}/guest.raw"
    with opened(first.mount_root / image) as descriptor:
        os.ftruncate(descriptor, 4 * GIB)
    guest = VhostGuest(first, local, image)
    for node in [second, first] * 2:
        guest.migrate(node)
    bed.kill(owner)
    guest.await_progress()
    bed.start(owner)
    bed.await_health()
    first.cut("storage")
    first.await_mode(VOLUME, "BLOCK_REDIRECTED")
    guest.await_progress()
    guest.migrate(second)
    guest.finish()
    run(["e2fsck", "-f", "-n", owner.mount_root / image])


@pytest.mark.parametrize("way", ["file", "nbd", "vhost"])
def test_a_guest_outlives_a_hundred_restarts_and_some_kills(new_bed, local, way):
    bed = new_bed()
    node, (other, _) = cast(bed, "member")
    node.covol("cluster", "set", "balancer", "off")
    image, strict = f"{VOLUME}/guest.raw", "werror=report,rerror=report"
    with opened(node.mount_root / image) as descriptor:
        os.ftruncate(descriptor, 4 * GIB)
    guest = {"file": lambda: boot(node, local, f"cache=none,aio=io_uring,{strict}"),
             "nbd": lambda: NbdGuest(node, local, image, f"file.reconnect-delay=30,{strict}"),
             "vhost": lambda: VhostGuest(node, local, image)}[way]()
    for turn in range(110):
        guest.expects_kills = turn >= 100
        if guest.expects_kills and way == "file" and not RESENDS:
            break
        node.covol("volume", "move", VOLUME, "--to", [node, other][turn % 2].name)
        bed.restart(node, killed=guest.expects_kills)
        if turn % 10 == 9 or guest.expects_kills:
            guest.await_progress()
    if way == "file":
        finish_and_check(guest, other, local)
    else:
        guest.finish()
        run(["e2fsck", "-f", "-n", other.mount_root / image])


def test_a_guest_pauses_while_its_volume_is_full(new_bed, local):
    bed = new_bed(nodes=2, size_bytes=512 * MIB)
    node, (owner,) = cast(bed, "member")
    guest = boot(node, local, "cache=none,aio=native")
    filler = owner.mount_root / VOLUME / "filler"
    with opened(filler) as descriptor, fails_with(errno.ENOSPC):
        while True:
            fallocate(descriptor, 0, os.fstat(descriptor).st_size, MIB)
    wait_until("the guest to pause", lambda: guest.status == "io-error")
    filler.unlink()
    wait_until("the space to return", lambda: free_bytes(filler.parent) > 128 * MIB)
    guest.resume()
    guest.await_progress()
    guest.finish()
    # QEMU itself leaks the clusters of a failed write, for which the status is 3.
    assert run(["qemu-img", "check", owner.mount_root / IMAGE], check=False).returncode in (0, 3)
