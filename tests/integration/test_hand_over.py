"""A daemon is replaced or killed under its clients, who notice a pause at most."""

import errno
import itertools
import os
import re
import resource
import signal
import subprocess
import sys
from pathlib import Path

import nbd
import pytest

import locker
from faults import RESENDS, ROLES, VOLUME, cast, frozen
from locker import EXCLUSIVE, KINDS, NONE, OFD, Locker
from scribes import FileScribe, NbdScribe, VhostScribe, make_disk
from support import assert_shares_files, mentions, names, noise, write_durably
from testbed import KIB, TestbedError, wait_until
from testbed.mounts import mounts_under

RESTARTS = int(os.environ.get("COVOL_RESTARTS", "5"))
EXTRA_SECONDS = 5 * RESTARTS
RESTARTED, KILLED = pytest.param(False, id="restarted"), pytest.param(True, id="killed")
KILLED_IF_RESENDS = pytest.mark.parametrize("killed", [RESTARTED, *[KILLED] * RESENDS])
# Each step can succeed only once.
NAMER = """
import itertools, os, select, sys
os.chdir(sys.argv[1])
log = os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
for n in itertools.count():
    if select.select([sys.stdin], [], [], 0)[0]:
        break
    os.mkdir("folder")
    os.close(os.open("folder/first", os.O_WRONLY | os.O_CREAT | os.O_EXCL))
    os.setxattr("folder/first", "user.n", b"1", os.XATTR_CREATE)
    os.link("folder/first", "link")
    os.rename("folder/first", "second")
    os.symlink("second", "symlink")
    for name in ("link", "second", "symlink"):
        os.unlink(name)
        os.write(log, b"%d %s\\n" % (n, name.encode()))
    os.rmdir("folder")
"""


def on(node, name):
    return node.mount_root / VOLUME / name


def evictions(node):
    return [it for it in node.query("events")["events"] if "EVICTED" in it["kind"]]


def export_of(node, name, *options):
    make_disk(on(node, name))
    node.covol("export", "add", name, f"{VOLUME}/{name}", *options)
    return name


def vhost_export_of(node, name):
    path = node.admin_socket.with_name(f"{name}.sock")
    export_of(node, name, "--vhost", str(path))
    return path


def export_states(node):
    return {it["state"].removeprefix("EXPORT_STATE_")
            for it in node.query("export", "list")["exports"]}


def take_lock(descriptor):
    assert locker.lock(descriptor, OFD, EXCLUSIVE, 5, 1) == 0


def is_locked(path):
    with open(path, "rb") as file:
        return locker.rival(file.fileno()) is not None


@ROLES
@pytest.mark.parametrize("killed", [RESTARTED, KILLED])
def test_every_front_end_goes_on_without_an_error(new_bed, role, killed):
    bed = new_bed()
    node, (other, _) = cast(bed, role)
    node.covol("cluster", "set", "balancer", "off")
    scribes = {"nbd": NbdScribe(node, export_of(node, "nbd"), reconnects=killed),
               "vhost": VhostScribe(vhost_export_of(node, "vhost"), reconnects=killed)}
    if not killed:
        scribes["untracked"] = VhostScribe(vhost_export_of(node, "untracked"), tracks=False)
    if RESENDS or not killed:
        scribes["direct"] = FileScribe(make_disk(on(node, "direct")), prepare=take_lock)
        scribes["buffered"] = FileScribe(make_disk(on(node, "buffered")), 0, take_lock)
    for _ in range(RESTARTS):
        if role == "owner":
            node.covol("volume", "move", VOLUME, "--to", node.name)
        bed.restart(node, killed=killed)
        for name, scribe in scribes.items():
            scribe.await_progress()
            assert is_locked(on(other, name)), name
    for name, scribe in scribes.items():
        scribe.finish(on(other, name))
    assert (evictions(other), export_states(node)) == ([], {"SERVING"})
    assert not re.search(" (error|warning) ", node.log.read_text().lower())


@KILLED_IF_RESENDS
def test_each_change_of_a_name_and_each_append_is_made_once(new_bed, killed):
    bed = new_bed(nodes=2)
    node, (other,) = cast(bed, "member")
    folders = [f"namer{number}" for number in range(6)]
    namers = []
    for folder in folders:
        on(node, folder).mkdir()
        namers.append(subprocess.Popen([sys.executable, "-c", NAMER, on(node, folder)],
                                       stdin=subprocess.PIPE))
    for _ in range(2 * RESTARTS):
        bed.restart(node, killed=killed)
    for namer in namers:
        namer.stdin.close()
    assert [namer.wait(60) for namer in namers] == [0] * len(namers)
    for folder in folders:
        lines = on(other, f"{folder}/log").read_text().splitlines()
        wanted = (f"{n} {it}" for n in itertools.count() for it in ("link", "second", "symlink"))
        assert lines and lines == list(itertools.islice(wanted, len(lines)))
    # It refuses while a handle is open.
    wait_until("the volume to go offline",
               lambda: node.covol("volume", "offline", VOLUME, check=False).returncode == 0)


@KILLED_IF_RESENDS
def test_lock_waits_go_on_and_can_still_be_interrupted(new_bed, killed):
    bed = new_bed(nodes=2)
    node, (other,) = cast(bed, "member")
    holders = [Locker(on(other, kind), kind) for kind in KINDS]
    waiters = [Locker(on(node, kind), kind) for kind in KINDS]
    quitter = Locker(on(node, OFD), OFD)
    for holder, waiter in zip(holders, waiters):
        assert holder.lock(EXCLUSIVE) == 0
        waiter.wait_for(EXCLUSIVE)
    quitter.wait_for(EXCLUSIVE)
    for _ in range(2):
        bed.restart(node, killed=killed)
    quitter.process.send_signal(signal.SIGUSR1)
    assert quitter.result() == errno.EINTR
    for holder, waiter in zip(holders, waiters):
        assert waiter.is_waiting()
        assert holder.lock(NONE) == 0
        assert waiter.result() == 0
    bed.restart(node, killed=killed)
    for holder, waiter in zip(holders, waiters):
        assert holder.lock(EXCLUSIVE) == errno.EAGAIN
        waiter.kill()
        assert holder.lock(EXCLUSIVE) == 0
    for each in (*holders, quitter):
        each.kill()


def test_mappings_deleted_files_and_a_pending_new_name_outlive_a_restart(new_bed):
    bed = new_bed(nodes=2)
    node, (other,) = cast(bed, "member")
    write_durably(on(node, "mapped"), bytes(8 * KIB))
    write_durably(on(node, "deleted"), b"still here")
    program = Locker(on(node, "mapped"), OFD)
    program.call("globals().update(pages=__import__('mmap').mmap(file, 0))")
    program.call(f"globals().update(deleted=os.open({str(on(node, 'deleted'))!r}, os.O_RDONLY))")
    program.call("pages.write(b'dirty')")
    on(other, "deleted").unlink()
    other.covol("cluster", "set", "dead_after", "1m")
    with frozen(node):
        other.covol("volume", "rename", VOLUME, "Later", check=False)
    wait_until("the new name", (other.mount_root / "Later" / "mapped").exists)
    wait_until("the node to hear of it", lambda: names(node, "volume") == ["Later"])
    node.replace_daemon()
    node.await_socket()
    assert program.call("os.read(deleted, 99)") == b"still here"
    there = other.mount_root / "Later" / "mapped"
    assert there.read_bytes()[:5] == b"dirty"
    write_durably(there, b"fresh")
    assert program.call("pages[:5]") == b"fresh"
    program.kill()
    wait_until("the new name here too", (node.mount_root / "Later" / "mapped").exists)


def test_a_cluster_disk_keeps_its_client(new_bed):
    bed = new_bed(nodes=2, spare_luns=1)
    node = bed.nodes[1]
    node.covol("disk", "add", "raw", "--lun", bed.target.luns[1].id)
    node.covol("disk", "online", "raw", "--on", node.name)
    client = nbd.NBD()
    client.connect_uri(f"nbd+unix:///raw?socket={node.nbd_socket}")
    for seed in range(2):
        client.pwrite(noise(4 * KIB, seed), 0)
        for _ in range(1 + seed):  # The second comes before it has the disk again.
            bed.restart(node)
        assert client.pread(4 * KIB, 0) == noise(4 * KIB, seed)
    client.shutdown()


def test_a_lone_node_and_one_without_a_path_restart_too(new_bed):
    bed = new_bed(nodes=2)
    node, (other,) = cast(bed, "member")
    scribe = FileScribe(make_disk(on(node, "disk")))
    node.cut("storage")
    node.await_mode(VOLUME, "BLOCK_REDIRECTED")
    for killed in (False, RESENDS):
        bed.restart(node, killed=killed)
        scribe.await_progress()
    node.heal("storage")
    node.await_mode(VOLUME, "DIRECT")
    bed.stop(other)
    bed.restart(node)
    scribe.await_progress()
    bed.start(other)
    scribe.finish(on(other, "disk"))


def test_a_daemon_whose_successor_could_not_start_carries_on(new_bed):
    bed = new_bed(nodes=1)
    (node,) = bed.nodes
    scribe, process = FileScribe(make_disk(on(node, "disk"))), node.process
    node.configure(node={"mount_rot": "/x"})
    with pytest.raises(TestbedError, match="mount_rot(.|\n)*not restarting"):
        bed.restart(node)
    node.configure()
    node.kill_keeper()
    with pytest.raises(TestbedError, match="covold-keeper has ended"):
        bed.restart(node)
    assert node.process == process
    scribe.await_progress()
    scribe.finish(on(node, "disk"))
    refused = subprocess.run([*node.programs["covold"], "--config", node.config, "--check-config",
                              "--takes-over", "0"], capture_output=True, text=True)
    assert refused.returncode == 1 and mentions(refused.stderr, "hand-over format", "drain")


def test_without_a_successor_clients_get_errors_and_the_mount_comes_back(new_bed):
    bed = new_bed(nodes=2)
    node, _ = cast(bed, "member")
    scribes = [FileScribe(make_disk(on(node, "disk"))), NbdScribe(node, export_of(node, "nbd"))]
    node.send(signal.SIGUSR2)
    assert node.await_end() == 75
    assert scribes[0].await_failure().errno in (errno.ENOTCONN, errno.ECONNABORTED)
    assert isinstance(scribes[1].await_failure(), nbd.Error)
    bed.start(node)
    assert export_states(node) == {"FAILED"}
    assert_shares_files(bed.nodes)


def test_a_journal_that_cannot_be_read_gives_errors_and_the_mount_comes_back(new_bed):
    bed = new_bed(nodes=2)
    node, _ = cast(bed, "member")
    scribes = [FileScribe(make_disk(on(node, "disk"))), NbdScribe(node, export_of(node, "nbd")),
               VhostScribe(vhost_export_of(node, "vhost"), reconnects=True)]
    with frozen(node):
        journals = [it.open("r+b") for it in Path(f"/proc/{node.process.pid}/fd").iterdir()
                    if "covol-journal" in os.path.realpath(it)]
    node.send(signal.SIGUSR2)
    assert node.await_end() == 75
    for journal in journals:
        with journal:
            journal.write(b"\xff" * 8)
    bed.start(node)
    assert scribes[0].await_failure().errno in (errno.ENOTCONN, errno.ECONNABORTED)
    assert isinstance(scribes[1].await_failure(), nbd.Error)
    assert "requests have failed" in str(scribes[2].await_failure())
    assert export_states(node) == {"FAILED"}
    assert "journal cannot be read" in node.log.read_text()
    assert_shares_files(bed.nodes)


def test_a_mapped_write_to_the_last_byte_is_not_undone_after_a_restart(new_bed):
    bed = new_bed(nodes=2)
    node, (other,) = cast(bed, "member")
    write_durably(on(node, "mapped"), b"old")
    program = Locker(on(node, "mapped"), OFD)
    program.call("globals().update(pages=__import__('mmap').mmap(file, 0))")
    write_durably(on(other, "mapped"), b"new")
    bed.restart(node)
    program.call("pages.write(b'nex')")
    assert program.call("os.pread(file, 9, 0)") == b"nex"
    program.kill()


def test_a_successor_that_cannot_start_lets_go_at_once(new_bed):
    bed = new_bed(nodes=1)
    (node,) = bed.nodes
    scribe = FileScribe(make_disk(on(node, "disk")))
    node.configure(node={"state_dir": node.state_dir / "mistyped"})
    with pytest.raises(TestbedError, match="holds no membership"):
        bed.restart(node)
    # A keeper that still held the mount would wait for 10 s.
    assert scribe.await_failure(8).errno in (errno.ENOTCONN, errno.ECONNABORTED)
    node.configure()
    bed.start(node)
    assert_shares_files(bed.nodes)


def test_after_an_eviction_every_front_end_gives_errors(new_bed):
    bed = new_bed(nodes=2)
    node, (other,) = cast(bed, "member")
    other.covol("cluster", "set", "dead_after", "3s")
    scribes = [FileScribe(make_disk(on(node, "disk"))),
               VhostScribe(vhost_export_of(node, "vhost"), reconnects=True)]
    node.kill()
    wait_until("the eviction", lambda: "evicting" in other.log.read_text())
    bed.start(node)
    assert scribes[0].await_failure().errno in (errno.EIO, errno.ENOTCONN, errno.ECONNABORTED)
    assert "requests have failed" in str(scribes[1].await_failure())
    wait_until("the export to fail", lambda: export_states(node) == {"FAILED"})
    assert_shares_files(bed.nodes)


def test_a_daemon_that_keeps_crashing_starts_afresh(new_bed):
    bed = new_bed(nodes=1)
    (node,) = bed.nodes
    scribe = NbdScribe(node, export_of(node, "nbd"), reconnects=True)
    for crash in (signal.SIGILL, signal.SIGABRT, signal.SIGILL):  # ASan would report a SIGSEGV.
        scribe.await_progress()
        resource.prlimit(node.process.pid, resource.RLIMIT_CORE, (0, 0))
        node.send(crash)
        assert node.await_end() == -crash
        bed.start(node)
    assert export_states(node) == {"FAILED"}
    assert "crashed 3 times" in node.log.read_text()
    assert_shares_files(bed.nodes)
    scribe.give_up()


def test_a_stop_after_a_restart_leaves_nothing(new_bed):
    bed = new_bed(nodes=2)
    node, (other,) = cast(bed, "member")
    program = Locker(on(node, "file"), OFD)
    assert (program.lock(EXCLUSIVE), program.call("os.write(file, b'kept')")) == (0, 4)
    bed.restart(node)
    assert bed.stop(node) == [0]
    assert mounts_under(node.mount_root) == []
    assert program.call("os.write(file, b'more')") == errno.ENOTCONN
    assert on(other, "file").read_bytes() == b"kept"
    wait_until("the lock to go", lambda: not is_locked(on(other, "file")))
    wait_until("the keeper to go", lambda: not list(node.folder.glob("*.keeper")))
    program.kill()
