"""The owner, a member or the target is killed or frozen, under a workload that checks its data."""

import errno

import pytest

from faults import (ROLES, TARGET, VOLUME, Disk, assert_rejoins_after_eviction, await_fence,
                    await_owner_among, cast, frozen, let_the_deadlines_pass, lun_holds, term)
from support import assert_same, fails_with
from testbed import Options
from testbed.commands import PATIENCE_SECONDS
from workload.driver import Workload


@pytest.fixture
def bed(shared_bed):
    bed = shared_bed(Options(target=TARGET, paths=2))
    bed.await_health()
    return bed


def assert_role_moved_only_from_an_owner(role, others, before):
    await_owner_among(others)
    assert (term(others[0]) == before) == (role == "member")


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
