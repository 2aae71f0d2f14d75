"""Only an invited node joins, and no two nodes share a name, an initiator name or a key."""

import os
import shutil
import time
from datetime import datetime

import pytest

from outsider import Outsider
from support import assert_shares_files, mentions, names, opened, refusal, snapshot
from testbed import run, wait_until
from testbed.mounts import mounts_under
from testbed.node import program


@pytest.fixture
def pair(new_bed):
    """Two members, and two spare hosts."""
    return new_bed(nodes=2, spare_nodes=2)


def invite(node, *flags):
    return node.covol("cluster", "invite", *flags).stdout.strip()


def refused_join(node, token):
    message = refusal(node, "cluster", "join", "-", stdin=token)
    assert node.query("status")["cluster"] == ""
    return message


def copy_host(original, copy, **changes):
    shutil.copytree(original.state_dir, copy.state_dir)
    copy.configure(node={"name": original.name}, iscsi={"initiator_name": original.initiator_name},
                   **changes)


def test_an_invitation_admits_one_node_once(pair):
    first, second = pair.spare_nodes
    pair.start(first, second)
    token = invite(pair.nodes[1])
    first.covol("cluster", "join", token)
    first.await_mounts(pair.volumes)
    assert_shares_files([*pair.nodes, first])

    assert mentions(refused_join(second, token), "already been used", "cluster invite")
    pair.stop(*pair.nodes, first)
    for node in (*pair.nodes, first):
        node.launch()
    pair.await_mounts()
    assert mentions(refused_join(second, token), "already been used")
    assert names(pair.nodes[0], "node") == ["node1", "node2", "node3"]


def test_an_invitation_expires(pair):
    joiner = pair.spare_nodes[0]
    pair.start(joiner)
    invitation = pair.nodes[0].query("cluster", "invite", "--expires", "1s")
    expiry = datetime.fromisoformat(invitation["expires"]).timestamp()
    wait_until("the invitation to expire", lambda: time.time() > expiry)
    assert mentions(refused_join(joiner, invitation["token"]), "expired", "cluster invite")


def test_an_altered_invitation_is_refused_and_the_true_one_still_works(pair):
    joiner = pair.spare_nodes[0]
    pair.start(joiner)
    token = invite(pair.nodes[0])
    for at in range(0, len(token), len(token) // 8):
        altered = token[:at] + ("B" if token[at] == "A" else "A") + token[at + 1:]
        assert "token" in refused_join(joiner, altered)
    assert "token" in refused_join(joiner, token[:-5])
    joiner.covol("cluster", "join", "-", stdin=f"\ufeff {token}\r\n")


def test_a_joiner_refuses_another_cluster_at_the_inviters_address(new_bed):
    # Testbeds have the same addresses, so this token leads to the wrong cluster's node1.
    here, elsewhere = new_bed(nodes=1, volumes=0, spare_nodes=1), new_bed(nodes=1, volumes=0)
    here.start(here.spare_nodes[0])
    assert mentions(refused_join(here.spare_nodes[0], invite(elsewhere.nodes[0])), "certificate")
    assert names(here.nodes[0], "node") == ["node1"]


@pytest.mark.parametrize("table, key", [("node", "name"), ("iscsi", "initiator_name")])
def test_a_name_that_a_member_has_is_refused_until_it_is_changed(pair, table, key):
    joiner, member = pair.spare_nodes[0], pair.nodes[1]
    taken = getattr(member, key)
    joiner.configure(**{table: {key: taken}})
    pair.start(joiner)
    token = invite(pair.nodes[0])
    assert mentions(refused_join(joiner, token), taken, "already used", key)
    assert names(member, "node") == ["node1", "node2"]

    pair.stop(joiner)
    joiner.configure()
    pair.start(joiner)
    joiner.covol("cluster", "join", "-", stdin=token)


def test_a_member_cannot_found_or_join_a_second_cluster(bed):
    node = bed.nodes[1]
    assert "already belongs" in refusal(node, "cluster", "init", "second")
    assert "already belongs" in refusal(node, "cluster", "join", "-", stdin=invite(bed.nodes[0]))
    assert node.query("status")["cluster"] == "testbed"


def test_a_cloned_state_folder_under_a_new_name_is_refused(pair):
    clone = pair.spare_nodes[0]
    shutil.copytree(pair.nodes[1].state_dir, clone.state_dir)
    clone.launch()
    assert clone.await_end() == 1
    assert mentions(clone.log.read_text(), "belongs to node node2", "clone")


@pytest.mark.parametrize("original_index", [0, 1], ids=["of the owner", "of another node"])
def test_a_cloned_host_with_a_running_nodes_key_disturbs_nothing(pair, original_index):
    original, clone = pair.nodes[original_index], pair.spare_nodes[0]
    copy_host(original, clone)
    clone.cut("cluster")  # Leaves it only the LUN to learn from.
    with Outsider(pair, pair.target.luns[0]) as outsider, \
            opened(original.mount_root / "Volume1/held") as held:
        def cluster():
            return outsider.keys(), outsider.reservation(), pair.nodes[0].query("node", "list")

        before = cluster()
        os.write(held, b"before ")
        clone.launch()
        wait_until("the clone to say why it cannot run",
                   lambda: mentions(clone.log.read_text(), "key", "clone"))
        os.write(held, b"after")
        os.fsync(held)
        assert cluster() == before
    assert mounts_under(clone.mount_root) == []
    other = pair.nodes[1 - original_index]
    assert (other.mount_root / "Volume1/held").read_text() == "before after"


@pytest.mark.parametrize("index, keeps_address", [(0, False), (1, False), (1, True)],
                         ids=["of the founder", "of another node", "with the old address too"])
def test_a_clone_of_a_running_node_is_refused_before_there_is_a_volume(new_bed, index,
                                                                       keeps_address):
    bed = new_bed(nodes=2, volumes=0, spare_nodes=1)
    original, clone = bed.nodes[index], bed.spare_nodes[0]
    kept = original.endpoints if keeps_address else []
    copy_host(original, clone, cluster={"addresses": kept + clone.endpoints})
    before = bed.nodes[0].query("node", "list"), snapshot(clone.state_dir)
    clone.launch()
    wait_until("the clone to end or start",
               lambda: not clone.running or "this is node" in clone.log.read_text())
    assert not clone.running and clone.await_end() == 1
    assert mentions(clone.log.read_text(), "another running host", "empty its state folder")
    assert (bed.nodes[0].query("node", "list"), snapshot(clone.state_dir)) == before


@pytest.mark.parametrize("old_host", ["refuses", "is silent", "is another node"])
def test_a_node_moves_to_another_address(new_bed, old_host):
    bed = new_bed(nodes=2, volumes=0, spare_nodes=1)
    (founder, old), new = bed.nodes, bed.spare_nodes[0]
    bed.stop(old)
    copy_host(old, new)
    if old_host == "is silent":
        old.cut("cluster")
    elif old_host == "is another node":
        shutil.rmtree(old.state_dir)
        bed.start(old)
        old.covol("cluster", "init", "other")
    bed.start(new)
    wait_until("the new address to be in the registry",
               lambda: founder.query("node", "list")["nodes"][1]["addresses"] == new.endpoints)


def test_a_member_starts_with_the_addresses_that_are_left(new_bed):
    bed = new_bed(nodes=2, networks=2)
    other, node = bed.nodes
    bed.stop(node)
    run(node.command(["ip", "address", "flush", "dev", "cluster1"]))
    bed.start(node)
    problem = f"node2 cannot listen on {node.endpoints[0]}"
    assert problem in node.log.read_text()
    assert problem in node.covol("status").stdout
    wait_until("the other node to show it", lambda: problem in other.covol("status").stdout)
    assert_shares_files(bed.nodes)

    bed.stop(node)
    run(node.command(["ip", "address", "flush", "dev", "cluster2"]))
    node.launch()
    assert node.await_end() == 1
    assert mentions(node.log.read_text().splitlines()[-1], "cannot listen", "cluster.addresses")


def test_a_member_does_not_start_if_one_of_its_addresses_is_in_use(new_bed):
    bed = new_bed(nodes=1, volumes=0, networks=2, spare_nodes=1)
    node, twin = bed.nodes[0], bed.spare_nodes[0]
    copy_host(node, twin, cluster={"addresses": ["127.0.0.1:7441", node.endpoints[1]]})
    ended = run(node.command([program("covold"), "--config", twin.config]), check=False)
    assert ended.returncode == 1
    assert mentions(ended.stderr, node.endpoints[1], "already in use")


def test_a_stopped_node_is_listed_as_down(pair):
    pair.stop(pair.nodes[1])
    nodes = pair.nodes[0].query("node", "list")["nodes"]
    assert [(node["name"], node["up"]) for node in nodes] == [("node1", True), ("node2", False)]
    states = pair.nodes[0].query("volume", "state", "Volume1")["states"]
    assert states[1]["mode"].endswith("UNAVAILABLE") and states[1]["reasons"]


def test_a_node_finds_the_volumes_made_while_it_was_down(pair):
    pair.stop(pair.nodes[1])
    lun = pair.target.add_lun(pair.options.size_bytes, "Later")
    pair.nodes[0].covol("volume", "create", "Later", "--lun", lun.id)
    pair.start(pair.nodes[1])
    assert_shares_files(pair.nodes, "Later")
