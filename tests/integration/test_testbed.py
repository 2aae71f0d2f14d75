"""scripts/testbed and scripts/demo, through their command lines."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import assert_shares_files
from testbed import run, wait_until
from testbed.mounts import mounts_under
from testbed.node import ROOT
from testbed.processes import Process
from testbed.record import Record

SCRIPT = ROOT / "scripts/testbed"
CONNECT = """
import socket, sys
host, port = sys.argv[1].split(":")
try:
    socket.create_connection((host, int(port)), float(sys.argv[2])).close()
    print("connected")
except OSError as error:
    print(error)
"""


def command(verb, folder, *arguments, check=True):
    return run([SCRIPT, verb, "--dir", folder, *arguments], check=check, seconds=180)


def described(folder):
    return json.loads((folder / "testbed.json").read_text())


def daemons(folder):
    record = described(folder)
    pids = [record["target_pid"], *(node["pid"] for node in record["nodes"])]
    return [Process.find(pid) for pid in pids]


def host_network():
    return [run(["ip", "-brief", what, "show"]).stdout for what in ("link", "route")]


def assert_gone(folder, processes):
    assert [process for process in processes if process.running] == []
    assert mounts_under(folder) == [] and not Record(folder).runtime.exists()


def test_a_testbed_works_in_any_folder_and_leaves_what_it_did_not_make(new_folder):
    folder = new_folder("a long name, with spaces, 100% 'quotes' and \"more\" " + "x" * 100)
    (folder / "node1").mkdir(parents=True)
    (folder / "node1/mine").write_text("mine")
    network = host_network()
    command("up", folder, "--nodes", "2", "--size", "256 mib", "--spare-luns", "1")
    assert host_network() == network

    record = described(folder)
    assert [lun["volume"] for lun in record["luns"]] == ["Volume1", None]
    assert [os.path.getsize(lun["file"]) for lun in record["luns"]] == [256 << 20] * 2
    Path(record["nodes"][0]["mount_root"], "Volume1/f").write_text("shared")
    seen = command("exec", folder, "node2", "--", "cat", "--",
                   Path(record["nodes"][1]["mount_root"], "Volume1/f"))
    assert seen.stdout == "shared"
    assert command("exec", folder, "node1", "--", "sh", "-c", "exit 7", check=False).returncode == 7
    assert "down" in command("up", folder, check=False).stderr

    processes = daemons(folder)
    command("down", folder)
    assert_gone(folder, processes)
    assert described(folder)["target_pid"] is None and (folder / "lun1.img").exists()
    command("down", folder, "--delete")
    assert sorted(folder.rglob("*")) == [folder / "node1", folder / "node1/mine"]


@pytest.mark.parametrize("name", ["lun1.img", "testbed.json", "node2/covold.toml"])
def test_up_overwrites_nothing(local, name):
    (local / name).parent.mkdir(exist_ok=True)
    (local / name).write_text("mine")
    result = command("up", local, check=False)
    assert result.returncode == 1 and name in result.stderr
    command("down", local, "--delete")
    assert [path for path in local.rglob("*") if path.is_file()] == [local / name]
    assert (local / name).read_text() == "mine"


def test_a_cut_drops_packets_silently_on_the_links_named(new_bed):
    bed = new_bed(nodes=2, volumes=0, paths=2)

    def connect(address, seconds):
        words = [sys.executable, "-c", CONNECT, address, seconds]
        return command("exec", bed.folder, "node1", "--", *words).stdout.strip()

    def expect(*working):
        addresses = [*bed.target.portals, *bed.nodes[1].endpoints]
        for address, works in zip(addresses, working, strict=True):
            assert connect(address, "30" if works else "0.3") == (
                "connected" if works else "timed out"), address

    command("cut", bed.folder, "node1", "storage", "2")
    expect(True, False, True)
    command("cut", bed.folder, "node1", "storage")
    command("cut", bed.folder, "node2", "cluster")
    expect(False, False, False)
    command("heal", bed.folder, "node1", "storage")
    command("heal", bed.folder, "node2", "cluster", "1")
    expect(True, True, True)
    assert "storage 2" in command("cut", bed.folder, "node1", "storage", "3", check=False).stderr


def test_start_and_restart_keep_the_description_current(new_bed):
    bed = new_bed(nodes=2)
    assert "running" in command("start", bed.folder, "node2", check=False).stderr
    for verb in ("start", "restart"):
        old = described(bed.folder)["nodes"][1]["pid"]
        if verb == "start":
            os.kill(old, signal.SIGKILL)
        command(verb, bed.folder, "node2")
        assert described(bed.folder)["nodes"][1]["pid"] != old
        assert all(process.running for process in daemons(bed.folder))
        assert_shares_files(bed.nodes)


def test_down_clears_frozen_daemons_dead_mounts_and_stuck_commands(new_bed):
    bed = new_bed()
    processes = daemons(bed.folder)
    bed.kill(bed.nodes[2])
    for frozen in (bed.nodes[1], bed.target):
        frozen.send(signal.SIGSTOP)
    words = ["sh", "-c", 'echo started; ls "$0"; sleep 600', bed.nodes[1].mount_root / "Volume1"]
    with subprocess.Popen([SCRIPT, "exec", "--dir", bed.folder, "node2", "--", *words],
                          stdout=subprocess.PIPE) as stuck:
        assert stuck.stdout.readline() == b"started\n"
        command("down", bed.folder)
        # The shell reports its child's death if that comes just before its own.
        assert stuck.wait(60) in (-signal.SIGKILL, 128 + signal.SIGKILL)
    assert_gone(bed.folder, processes)


def test_down_clears_an_up_that_was_killed_half_way(new_folder):
    folder = new_folder()
    record = Record(folder)
    with subprocess.Popen([SCRIPT, "up", "--dir", folder]) as up:
        wait_until("a first node", lambda: record.exists() and record.process("node1"))
        up.kill()
    processes = [record.process("target"), record.process("node1")]
    (folder / "testbed.json").unlink()
    command("down", folder)
    assert_gone(folder, processes)


def test_down_spares_a_process_that_has_inherited_a_daemons_pid(new_bed):
    bed = new_bed(nodes=1, volumes=0)
    former = bed.nodes[0].process
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as heir:
        bed.record.set_process("node1", Process(heir.pid, former.birth))
        command("down", bed.folder)
        assert heir.poll() is None
    assert_gone(bed.folder, [former])


def test_the_demo_passes_and_cleans_up(new_folder):
    folder = new_folder()
    output = run([ROOT / "scripts/demo", "--once", "--dir", folder], seconds=230).stdout
    assert output.count("identical") == output.count("no difference") == 2
    assert not folder.exists() and not Record(folder).runtime.exists()
