"""The owner, a member or the target is killed or frozen, under a workload that checks its data."""

import contextlib
import errno
import os
import re
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from faults import (ROLES, VOLUME, Disk, assert_rejoins_after_eviction, await_fence,
                    await_owner_among, cast, frozen, let_the_deadlines_pass, lun_holds, term)
from proxy import is_large_read
from space import PUNCH, fallocate
from support import (assert_same, fails_with, keep_descriptors_to_this_thread, noise, opened,
                     write_at, write_durably)
from testbed import MIB, wait_until
from testbed.commands import PATIENCE_SECONDS
from workload.driver import Workload


@pytest.fixture
def bed(fault_bed):
    return fault_bed()


def assert_role_moved_only_from_an_owner(role, others, before):
    await_owner_among(others)
    assert (term(others[0]) == before) == (role == "member")


def waits_for_a_page(node):
    for file in Path(f"/proc/{node.process.pid}/task").glob("*/wchan"):
        with contextlib.suppress(OSError):  # The thread has ended.
            if re.search("folio_wait|lock_page|wait_on_page", file.read_text()):
                return True
    return False


@ROLES
def test_the_others_outlive_a_killed_node(bed, role):
    node, others = cast(bed, role)
    before = term(node)
    with Workload(bed) as work:
        work.excuse(node)
        bed.kill(node)
        await_fence(bed, node, others[0])
        work.await_progress()
        assert_role_moved_only_from_an_owner(role, others, before)
        bed.start(node)
        work.start(node)
        work.await_progress()


@ROLES
def test_a_frozen_node_is_evicted_and_nothing_that_it_had_queued_lands(bed, role):
    node, others = cast(bed, role)
    before = term(node)
    with Workload(bed) as work, Disk(node, role) as here, Disk(others[-1], role) as there:
        here.write("first")
        work.excuse(node)
        with frozen(node):
            queued = here.begin_write("queued")
            there.write("newer")
            await_fence(bed, node, others[0])
            work.await_progress()
            assert_role_moved_only_from_an_owner(role, others, before)
            after = term(others[0])
        with fails_with(errno.EIO):
            queued.result(PATIENCE_SECONDS)
        assert_rejoins_after_eviction(work, node)
        with fails_with(errno.EIO):
            here.write("queued")
        with Disk(node, role) as reopened:
            assert_same(reopened.read(), there.contents("newer"))
        assert lun_holds(bed, there.contents("newer"))
        assert not lun_holds(bed, here.contents("queued"))
        assert term(node) == after


def test_overwrites_and_fdatasync_need_nothing_of_a_frozen_owner(new_bed):
    bed = new_bed(nodes=2)
    owner, (node,) = cast(bed, "owner")
    owner.covol("cluster", "set", "dead_after", "60s")
    before = term(node)
    folder = node.mount_root / VOLUME
    with opened(folder / "buffered") as buffered, opened(folder / "direct", os.O_DIRECT) as direct:

        def overwrite(seed):
            for descriptor in (buffered, direct):
                write_at(descriptor, noise(MIB, seed), 0)
                os.fdatasync(descriptor)

        overwrite(0)
        with frozen(owner):
            for seed in range(1, 4):
                overwrite(seed)
                time.sleep(1)  # Longer, in all, than the kernel may keep what it has been told.
            assert term(node) == before
    for name in ("buffered", "direct"):
        assert_same((owner.mount_root / VOLUME / name).read_bytes(), noise(MIB, 3))


def test_an_evicted_nodes_descriptor_cannot_change_a_files_size_or_space(new_bed):
    bed = new_bed(nodes=2)
    node, (owner,) = cast(bed, "member")
    here, there = (each.mount_root / VOLUME / "file" for each in (node, owner))
    with ThreadPoolExecutor(1, initializer=keep_descriptors_to_this_thread) as program:
        file = program.submit(os.open, here, os.O_RDWR | os.O_CREAT).result()
        program.submit(write_at, file, noise(MIB), 0).result()
        with frozen(node):
            write_durably(there, noise(MIB, 1))
        with fails_with(errno.EIO):
            program.submit(write_at, file, noise(MIB), 0).result()
        node.await_mode(VOLUME, "DIRECT")
        for change in [(os.ftruncate, file, 0), (fallocate, file, PUNCH, 0, MIB),
                       (fallocate, file, 0, 0, 2 * MIB), (os.close, file)]:
            with fails_with(errno.EIO):
                program.submit(*change).result()
    assert_same(there.read_bytes(), noise(MIB, 1))


def test_a_frozen_target_only_pauses_everybody(bed):
    before = term(bed.nodes[0])
    with Workload(bed) as work:
        with frozen(bed.target):
            for node in bed.nodes:
                node.await_mode(VOLUME, "PAUSED")
            let_the_deadlines_pass()
        work.await_progress()
        bed.await_health()
    assert term(bed.nodes[0]) == before


@pytest.mark.parametrize("outage", ["brief", "long"])
def test_a_restarted_target_only_pauses_everybody(bed, outage):
    with Workload(bed) as work:
        bed.target.kill()
        if outage == "long":
            for node in bed.nodes:
                node.await_mode(VOLUME, "PAUSED")
            let_the_deadlines_pass()
        bed.target.start()
        work.await_progress()
        bed.await_health()


@pytest.mark.parametrize("death", ["SIGKILL", "SIGABRT"])
def test_a_daemon_dies_although_it_is_invalidating_a_locked_page(proxied, death):
    bed, proxies = proxied
    node, (owner, _) = cast(bed, "member")
    here, there = (each.mount_root / VOLUME / "file" for each in (node, owner))
    write_durably(here, noise(16 * MIB), os.O_DIRECT)

    with (ThreadPoolExecutor(1, initializer=keep_descriptors_to_this_thread) as reader,
          ThreadPoolExecutor(1, initializer=keep_descriptors_to_this_thread) as writer):
        file = reader.submit(os.open, here, os.O_RDWR).result()
        reader.submit(os.pread, file, 1, 0).result()
        reading, _ = proxies[node].hold(is_large_read,
                                        lambda: reader.submit(os.pread, file, MIB, 12 * MIB))
        writing = writer.submit(write_durably, there, noise(16 * MIB, 1), os.O_DIRECT)
        wait_until("the recall to meet a page of that read", lambda: waits_for_a_page(node))
        resource.prlimit(node.process.pid, resource.RLIMIT_CORE, (0, 0))
        node.send(signal.Signals[death])
        assert node.await_end() == -signal.Signals[death]
        assert reading.exception().errno in (errno.ENOTCONN, errno.ECONNABORTED, errno.EIO)
        reader.submit(os.close, file)
        writing.result()
    with fails_with(errno.ENOTCONN):
        here.stat()
    bed.start(node)
    assert_same(here.read_bytes(), noise(16 * MIB, 1))
