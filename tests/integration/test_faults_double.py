"""Two faults at once."""

import pytest

from faults import (ROLES, VOLUME, assert_rejoins_after_eviction, await_fence, await_owner_among,
                    cast, frozen)
from workload.driver import Workload


@pytest.mark.parametrize("when", ["together", "in turn"])
def test_a_member_loses_its_paths_and_its_owner_dies(fault_bed, when):
    bed = fault_bed()
    stranded, (owner, heir) = cast(bed, "member")
    with Workload(bed) as work:
        work.excuse(owner)
        stranded.cut("storage")
        if when == "in turn":
            stranded.await_mode(VOLUME, "BLOCK_REDIRECTED")
            work.await_progress()
        bed.kill(owner)
        await_owner_among([heir])
        work.await_progress()
        stranded.await_mode(VOLUME, "BLOCK_REDIRECTED")


@pytest.mark.parametrize("when", ["together", "in turn"])
def test_the_one_node_with_a_path_serves_the_others(fault_bed, when):
    bed = fault_bed()
    member, (owner, heir) = cast(bed, "member")
    with Workload(bed) as work:
        member.cut("storage")
        if when == "in turn":
            member.await_mode(VOLUME, "BLOCK_REDIRECTED")
        owner.cut("storage")
        await_owner_among([heir])
        work.await_progress()
        for node in (member, owner):
            node.await_mode(VOLUME, "BLOCK_REDIRECTED")
            node.heal("storage")
        bed.await_health()
        work.await_progress()


def test_the_target_restarts_under_a_redirected_node(fault_bed):
    bed = fault_bed()
    node, _ = cast(bed, "member")
    with Workload(bed) as work:
        node.cut("storage")
        node.await_mode(VOLUME, "BLOCK_REDIRECTED")
        bed.target.kill()
        bed.target.start()
        work.await_progress()
        node.await_mode(VOLUME, "BLOCK_REDIRECTED")


def test_the_owner_dies_while_the_target_is_frozen(fault_bed):
    bed = fault_bed()
    owner, others = cast(bed, "owner")
    with Workload(bed) as work:
        work.excuse(owner)
        with frozen(bed.target):
            others[0].await_mode(VOLUME, "PAUSED")
            bed.kill(owner)
        await_owner_among(others)
        work.await_progress()


def test_a_frozen_owner_wakes_after_the_target_has_forgotten_its_fence(fault_bed):
    bed = fault_bed()
    owner, others = cast(bed, "owner")
    with Workload(bed) as work:
        work.excuse(owner)
        with frozen(owner):
            await_owner_among(others)
            work.await_progress()
            bed.target.kill()
        bed.target.start()
        assert_rejoins_after_eviction(work, owner)
        work.await_progress()


@ROLES
def test_a_node_that_loses_both_networks_is_evicted(fault_bed, role):
    bed = fault_bed()
    node, others = cast(bed, role)
    with Workload(bed) as work:
        work.excuse(node)
        node.cut("storage")
        node.cut("cluster")
        await_fence(bed, node, others[0])
        work.await_progress()
        node.await_mode(VOLUME, "PAUSED")
        node.heal("cluster")
        node.await_mode(VOLUME, "BLOCK_REDIRECTED")
        node.heal("storage")
        assert_rejoins_after_eviction(work, node)
