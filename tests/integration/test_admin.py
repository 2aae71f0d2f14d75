"""The admin API and the covol command: what they answer, and to whom."""

import json
import re
import shutil
import stat

import pytest

from grpc_call import call, text_field
from support import NOBODY, mentions, refusal
from testbed import GIB, run
from testbed.node import program

GET_STATUS = "/covol.admin.v1.Admin/GetStatus"
GET_REPORT = "/covol.peer.v1.Peer/GetReport"
HEALTH = "/grpc.health.v1.Health/Check"
REFLECTION = "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"
SERVING = b"\x08\x01"
LIST_SERVICES, FILE_CONTAINING_SYMBOL = 7, 4


def issue_credentials(node, file):
    node.covol("cluster", "credentials", "alice", "--output", file)
    blocks = re.findall(r"-----BEGIN.*?-----END[^\n]*\n", file.read_text(), re.DOTALL)
    return dict(zip(["key", "certificate", "authority"], blocks, strict=True))


def test_every_node_gives_the_same_account_of_the_cluster(bed):
    for node in bed.nodes:
        members = node.query("node", "list")["nodes"]
        assert [(n["name"], n["addresses"], n["initiator_name"], n["up"]) for n in members] == [
            (n.name, n.endpoints, n.initiator_name, True) for n in bed.nodes]

        volumes = node.query("volume", "list")["volumes"]
        assert [volume["name"] for volume in volumes] == bed.volumes
        for volume in volumes:
            assert volume["owner"] == bed.owner(volume["name"]).name
            assert volume["preferred_owners"] == []
            assert GIB < int(volume["free_bytes"]) <= int(volume["size_bytes"]) <= 2 * GIB

        states = node.query("volume", "state")["states"]
        assert [(s["volume"], s["node"], s["mode"], s["reasons"]) for s in states] == [
            (volume, n.name, "VOLUME_MODE_DIRECT", []) for volume in bed.volumes for n in bed.nodes]
        assert all("read_latency_us" in state for state in states)

        luns = node.query("lun", "list")["luns"]
        assert {(lun["id"], lun["volume"], int(lun["size_bytes"])) for lun in luns} == {
            (lun.id, lun.volume, 2 * GIB) for lun in bed.target.luns}


def test_tables_for_people_name_what_json_does(bed):
    lun = bed.target.luns[0].id
    for command, expected in [(["status"], ["testbed", "node3", "Volume2"]),
                              (["node", "list"], ["node1", "10.10.1.3"]),
                              (["lun", "list"], [lun, "2 GiB", "Volume1"]),
                              (["lun", "keys", lun], ["node1", "node2", "node3"]),
                              (["volume", "list"], ["Volume1", bed.owner("Volume1").name]),
                              (["volume", "state"], ["Volume2", "node3", "direct"])]:
        assert mentions(bed.nodes[1].covol(*command).stdout, *expected), command


def test_the_exit_status_tells_failure_from_wrong_usage(bed, local):
    node = bed.nodes[0]
    for words in ([], ["volumes"], ["volume"], ["volume", "create", "NoLun"], ["status", "--x"]):
        assert node.covol(*words, check=False).returncode == 2, words
    assert "Volume9" in refusal(node, "volume", "state", "Volume9")
    absent = run([program("covol"), "--socket", local / "absent", "status"], check=False)
    assert absent.returncode == 1 and mentions(absent.stderr, str(local / "absent"), "covold")


@pytest.mark.parametrize("path", [
    "Volume1/../Volume2/secret", "Volume1/../../covold.toml", "../covold.toml", "/etc/passwd",
    "Volume1/way out/secret"])
def test_file_map_never_leaves_its_volume(bed, path):
    root = bed.nodes[1].mount_root
    (root / "Volume2/secret").write_text("secret")
    (root / "Volume1/way out").unlink(missing_ok=True)
    (root / "Volume1/way out").symlink_to("../Volume2")
    assert refusal(bed.nodes[1], "file", "map", path)


def test_the_socket_admits_root_and_one_group(new_bed, local):
    bed = new_bed(nodes=1, volumes=0)
    (node,) = bed.nodes
    covol = shutil.copy(program("covol"), local)  # The checkout may be closed to other users.

    def status_as(group):
        user = ["setpriv", f"--reuid={NOBODY}", f"--regid={group}", "--clear-groups"]
        return run([*user, covol, "--socket", node.admin_socket, "status"], check=False)

    denied = status_as(0)
    assert denied.returncode == 1 and mentions(denied.stderr, "permission", "group")
    bed.stop(node)
    node.configure(admin={"group": 4242})
    bed.start(node)
    assert (status_as(4242).returncode, status_as(4243).returncode) == (0, 1)


def test_health_and_reflection_answer_on_the_socket_and_over_tls(bed, local):
    node, client = bed.nodes[1], bed.spare_nodes[0]
    credentials = issue_credentials(bed.nodes[0], local / "alice.pem")
    for address, tls in [(f"unix:{node.admin_socket}", None), (node.endpoints[0], credentials)]:
        assert call(client, address, HEALTH, tls=tls) == ("OK", SERVING)
        for question, expected in [
            (text_field(LIST_SERVICES, "*"), b"covol.admin.v1.Admin"),
            (text_field(FILE_CONTAINING_SYMBOL, "covol.admin.v1.Admin"), b"ListVolumesResponse"),
        ]:
            code, reply = call(client, address, REFLECTION, question, tls=tls)
            assert code == "OK" and expected in reply


def test_an_administrator_works_from_another_host(bed, local):
    issue_credentials(bed.nodes[0], local / "alice.pem")
    assert stat.S_IMODE((local / "alice.pem").stat().st_mode) == 0o600
    for node in bed.nodes:
        words = [program("covol"), "--server", node.endpoints[0], "--credentials",
                 local / "alice.pem", "--json", "status"]
        status = json.loads(run(bed.spare_nodes[0].command(words)).stdout)
        assert (status["node"], status["cluster"]) == (node.name, "testbed")


def test_a_caller_without_this_clusters_certificate_is_refused(bed, new_bed, local):
    ours = issue_credentials(bed.nodes[0], local / "ours.pem")
    theirs = issue_credentials(new_bed(nodes=1, volumes=0).nodes[0], local / "theirs.pem")

    def outcome(method, tls):
        return call(bed.spare_nodes[0], bed.nodes[0].endpoints[0], method, tls=tls,
                    metadata=[("covol-protocol", "4")])[0]

    assert outcome(GET_STATUS, ours) == "OK"
    assert outcome(GET_REPORT, ours) == "PERMISSION_DENIED"
    for method in (GET_STATUS, GET_REPORT):
        assert outcome(method, None) == "UNAVAILABLE"
        assert outcome(method, {"authority": ours["authority"]}) == "UNAUTHENTICATED"
        assert outcome(method, theirs | {"authority": ours["authority"]}) == "UNAVAILABLE"


def test_another_clusters_node_at_a_members_address_is_not_taken_for_it(new_bed):
    bed = new_bed(nodes=2)
    member, stranger = bed.nodes
    bed.stop(stranger)
    shutil.rmtree(stranger.state_dir)
    stranger.launch()
    stranger.await_socket()
    stranger.covol("cluster", "init", "other")
    listed = member.query("node", "list")["nodes"][1]
    assert not listed["up"] and mentions(listed["problem"], "certificate")
    assert stranger.query("volume", "list")["volumes"] == []
