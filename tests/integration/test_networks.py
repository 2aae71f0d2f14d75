"""Cluster networks fail and return while a node sends all its I/O over them. Run with -s to see the
pauses."""

import time

from support import non_owners, write_durably
from test_paths import Workload
from testbed import MIB, wait_until

SAMPLE_BYTES = 16 * MIB


def redirect_a_node(bed):
    node = non_owners(bed)[0]
    node.cut("storage")
    wait_until(f"{node.name} to be redirected",
               lambda: node.state_of("Volume1")["mode"].endswith("BLOCK_REDIRECTED"))
    return node


def shares(node):
    """How the node's next bytes are divided between its cluster networks."""
    def totals():
        return [each.sent_bytes + each.received_bytes
                for network, each in sorted(node.traffic().items()) if "cluster" in network]

    before = totals()

    def sample():
        moved = [now - then for now, then in zip(totals(), before)]
        return sum(moved) >= SAMPLE_BYTES and [part / sum(moved) for part in moved]

    return wait_until(f"traffic from {node.name}", sample)


def await_shares(node, what, fits):
    started = time.monotonic()
    wait_until(f"{node.name}'s traffic to be {what}", lambda: fits(shares(node)))
    print(f"The traffic was {what} after {time.monotonic() - started:.2f} s")


def await_spread(node):
    await_shares(node, "spread", lambda found: min(found) > 0.3)


def await_only(node, network):
    await_shares(node, f"on network {network}", lambda found: found[network - 1] > 0.98)


def test_equal_networks_share_the_traffic_and_either_may_fail(new_bed):
    bed = new_bed(nodes=2, networks=2)
    with Workload(bed) as workload:
        node = redirect_a_node(bed)
        workload.await_progress("once redirected")
        await_spread(node)
        for victim, network in [(node, 1), (bed.owner("Volume1"), 2)]:
            victim.cut("cluster", network)
            await_only(node, 3 - network)
            workload.await_progress(f"without network {network}")
            assert all(entry["up"] for entry in node.query("node", "list")["nodes"])
            victim.heal("cluster", network)
            await_spread(node)
            workload.await_progress(f"after network {network} is back")


def test_the_preferred_network_carries_everything_whenever_it_works(new_bed):
    bed = new_bed(nodes=2, networks=2, ordered_networks=True)
    preferred = f"node {bed.owner('Volume1').name} at {bed.owner('Volume1').endpoints[0]}"
    with Workload(bed) as workload:
        node = redirect_a_node(bed)
        await_only(node, 1)
        node.cut("cluster", 1)
        await_only(node, 2)
        workload.await_progress("without the preferred network")
        assert f"no connection to {preferred} (no answer in time)" in node.log.read_text()
        node.heal("cluster", 1)
        await_only(node, 1)
        workload.await_progress("after it is back")


def test_a_killed_owner_is_known_by_its_refusal_on_the_network_that_is_left(new_bed):
    bed = new_bed(nodes=2, networks=2)
    owner, (survivor,) = bed.owner("Volume1"), non_owners(bed)
    owner.cut("cluster", 1)
    wait_until("the cut to be noticed", lambda: "no answer in time" in survivor.log.read_text())
    started = time.monotonic()
    bed.kill(owner)
    write_durably(survivor.mount_root / "Volume1" / "after", b"data")
    print(f"A file was made {time.monotonic() - started:.2f} s after the kill")
    assert "the owner's daemon was gone" in survivor.log.read_text()
