"""Cluster networks are cut and repaired, while every node still reaches the array."""

import errno

import pytest

from faults import (ROLES, VOLUME, Disk, assert_rejoins_after_eviction, await_owner_among, cast,
                    let_the_deadlines_pass, term)
from support import assert_same, fails_with
from workload.driver import PRIVATE_KINDS, Workload


@ROLES
def test_the_loss_of_one_of_two_networks_evicts_nobody(fault_bed, role):
    bed = fault_bed()
    node, _ = cast(bed, role)
    before = term(node)
    with Workload(bed) as work:
        node.cut("cluster", 1)
        work.await_progress()
        node.heal("cluster", 1)
        work.await_progress()
    assert term(node) == before


def test_a_member_that_is_cut_off_is_evicted_for_what_another_waits_for(fault_bed):
    bed = fault_bed()
    node, others = cast(bed, "member")
    before = term(node)
    with Workload(bed) as work, Disk(node, "disk") as here, Disk(others[-1], "disk") as there:
        here.write("first")
        work.excuse(node)
        node.cut("cluster")
        there.write("newer")
        with fails_with(errno.EIO):
            here.write("too late")
        work.await_progress()
        node.heal("cluster")
        assert_rejoins_after_eviction(work, node)
        assert_same(there.read(), there.contents("newer"))
    assert term(node) == before


def test_the_larger_side_of_a_split_takes_over(fault_bed):
    bed = fault_bed()
    node, others = cast(bed, "owner")
    with Workload(bed) as work:
        work.excuse(node)
        node.cut("cluster")
        owner = await_owner_among(others)
        work.await_progress()
        meanwhile = term(owner)
        let_the_deadlines_pass()
        node.heal("cluster")
        assert_rejoins_after_eviction(work, node)
    assert term(node) == meanwhile


@pytest.mark.parametrize("nodes", [3, 2])
def test_a_member_that_is_cut_off_goes_on_under_its_grants(fault_bed, nodes):
    bed = fault_bed(nodes=nodes)
    node, others = cast(bed, "member")
    before = term(node)
    with Workload(bed, kinds=PRIVATE_KINDS) as work:
        node.cut("cluster")
        let_the_deadlines_pass()
        work.await_progress([node], ["overwrites"])
        work.await_progress(others)
        node.await_mode(VOLUME, "DIRECT")
        node.heal("cluster")
        work.await_progress()
    assert term(node) == before
