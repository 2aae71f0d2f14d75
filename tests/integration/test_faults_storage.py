"""Storage networks are cut and repaired. No program gets an error, so nobody was evicted."""

from faults import (ROLES, TARGET, VOLUME, await_fence, await_owner_among, bytes_sent_for_a_write,
                    cast, let_the_deadlines_pass, term)
from support import mentions
from testbed import MIB, wait_until
from workload.driver import Workload

BULK_BYTES = 8 * MIB


def assert_writes_through(node, owner):
    node.await_mode(VOLUME, "BLOCK_REDIRECTED")
    assert mentions(" ".join(node.state_of(VOLUME)["reasons"]), "no working path")
    sent = bytes_sent_for_a_write(node, BULK_BYTES, (node, "cluster"), (owner, "storage"))
    assert min(sent) > BULK_BYTES


def assert_writes_directly(node):
    node.await_mode(VOLUME, "DIRECT")
    to_array, to_nodes = bytes_sent_for_a_write(node, BULK_BYTES, (node, "storage"),
                                                (node, "cluster"))
    assert to_array > BULK_BYTES > to_nodes


@ROLES
def test_a_node_that_loses_one_path_stays_direct(fault_bed, role):
    bed = fault_bed()
    node, _ = cast(bed, role)
    before = term(node)
    with Workload(bed) as work:
        node.cut("storage", 1)
        node.await_paths(VOLUME, "down", "active")
        work.await_progress()
        assert_writes_directly(node)
        node.heal("storage", 1)
        bed.await_health()
        work.await_progress()
    assert term(node) == before


@ROLES
def test_a_node_that_loses_all_paths_goes_through_the_owner(fault_bed, role):
    bed = fault_bed()
    node, others = cast(bed, role)
    before = term(node)
    with Workload(bed) as work:
        node.cut("storage")
        owner = await_owner_among(others)
        assert_writes_through(node, owner)
        await_fence(bed, node, owner)
        work.await_progress()
        meanwhile = term(owner)
        assert (meanwhile == before) == (role == "member")
        if TARGET == "tgt":
            wait_until("the target's pings to end the dead sessions", lambda: set(
                bed.target.sessions().values()).isdisjoint(node.addresses("storage")))
        let_the_deadlines_pass()

        node.heal("storage", 2)
        assert_writes_directly(node)
        node.heal("storage", 1)
        bed.await_health()
        work.await_progress()
    assert term(node) == meanwhile


def test_everybody_waits_while_nobody_has_a_path(fault_bed):
    bed = fault_bed()
    with Workload(bed) as work:
        bed.target.cut("storage")
        for node in bed.nodes:
            node.await_mode(VOLUME, "PAUSED")
        let_the_deadlines_pass()
        bed.target.heal("storage")
        work.await_progress()
        bed.await_health()


def test_a_node_starts_with_no_path(fault_bed):
    bed = fault_bed()
    node, others = cast(bed, "member")
    bed.stop(node)
    node.cut("storage")
    with Workload(bed, others) as work:
        bed.start(node)
        assert_writes_through(node, others[0])
        work.start(node)
        node.heal("storage")
        assert_writes_directly(node)
        work.await_progress()
