"""No majority is needed, and no order of starting."""

import pytest

from faults import VOLUME, assert_rejoins_after_eviction, await_owner_among, cast, frozen
from workload.driver import Workload


def test_either_of_two_nodes_outlives_the_other(fault_bed):
    bed = fault_bed(nodes=2)
    first, (second,) = cast(bed, "owner")
    with Workload(bed) as work:
        work.excuse(first)
        bed.kill(first)
        await_owner_among([second])
        work.await_progress()
        bed.start(first)
        work.start(first)

        work.excuse(second)
        with frozen(second):
            await_owner_among([first])
            work.await_progress()
        assert_rejoins_after_eviction(work, second)


def test_the_last_of_three_nodes_goes_on(fault_bed):
    bed = fault_bed()
    owner, (*members, survivor) = cast(bed, "owner")
    with Workload(bed) as work:
        work.excuse(owner, *members)
        bed.kill(owner, *members)
        await_owner_among([survivor])
        work.await_progress()


@pytest.mark.parametrize("order", ["owner first", "owner after the array"])
def test_a_cold_start_with_the_array_last(fault_bed, order):
    bed = fault_bed()
    owner, members = cast(bed, "owner")
    early = [owner, *members] if order == "owner first" else members[::-1]
    with Workload(bed) as work:
        work.excuse(*bed.nodes)
        bed.target.kill()
        bed.kill(*bed.nodes)
        for node in early:
            node.launch()
            node.await_socket()
            node.await_mode(VOLUME, "UNAVAILABLE")
        bed.target.start()
        bed.await_mounts()
        work.start(*early)
        if owner not in early:
            bed.start(owner)
            work.start(owner)
        work.await_progress()
