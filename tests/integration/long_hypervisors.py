"""The slow cases among the faults that docs/qemu.md rules out."""

import errno
import time

import pytest

from faults import VOLUME, Disk, cast, lun_holds, term
from locker import assert_no_lock_lingers
from support import assert_same, fails_with
from testbed import wait_until
from workload.driver import Workload

EXTRA_SECONDS = 600
RESETS = 100
OUTAGE_SECONDS = 150


def reset_connections(bed, node):
    def sessions():
        return [number for number, address in bed.target.sessions().items()
                if address in node.addresses("storage")]

    for number in wait_until(f"{node.name} to log in", sessions):
        bed.target.drop_session(number)


@pytest.mark.parametrize("watcher", [0, 1], ids=["one node", "two nodes"])
def test_no_lock_lingers_after_any_of_10000_closes(views, watcher):
    assert_no_lock_lingers(views[0] / "f", views[watcher] / "f", 10_000)


def test_a_hundred_resets_under_load_leave_no_sessions_or_keys_behind(fault_bed):
    bed = fault_bed()
    with Workload(bed) as work:
        for number in range(RESETS):
            reset_connections(bed, bed.nodes[number % 3])
            work.await_progress()

        def settled():
            keys = bed.nodes[0].query("lun", "keys", bed.target.luns[0].id)["keys"]
            counts = [entry["registrations"] for entry in keys]
            return counts == [2, 2, 2] and len(bed.target.sessions()) == 6

        wait_until("one session and one registration for each path", settled, seconds=120)


def test_no_reset_lets_a_fenced_node_back_in(fault_bed):
    bed = fault_bed()
    node, others = cast(bed, "member")
    before = term(node)
    with Disk(node, "disk") as here, Disk(others[-1], "disk") as there:
        here.write("first")
        node.cut("cluster")
        there.write("newer")
        for _ in range(RESETS):
            reset_connections(bed, node)
            with fails_with(errno.EIO):
                here.write("too late")
        assert_same(there.read(), there.contents("newer"))
        assert not lun_holds(bed, here.contents("too late")) and term(others[0]) == before
        node.heal("cluster")


def test_a_node_is_direct_soon_after_minutes_without_a_path(fault_bed):
    bed = fault_bed()
    node, _ = cast(bed, "member")
    with Workload(bed, rest_seconds=0.2) as work:
        node.cut("storage")
        time.sleep(OUTAGE_SECONDS)
        node.heal("storage")
        # Far more than it takes, and less than any back-off that has doubled for so long.
        wait_until("direct I/O", lambda: node.state_of(VOLUME)["mode"] == "VOLUME_MODE_DIRECT", 30)
        work.await_progress()
