"""A process that waits for a paused volume can be killed, and no other gets an error."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support import assert_same, noise, non_owners
from testbed import wait_until

CONTENTS = noise(64 * 1024)

# Opens the file, and makes its call when told to. ctypes hides no EINTR, as Python's own calls do.
PROGRAM = """
import ctypes, ctypes.util, os, signal, struct, sys
libc = ctypes.CDLL(None, use_errno=True)
os.chdir(sys.argv[1])
plain, direct = os.open("file", os.O_RDWR), os.open("file", os.O_RDWR | os.O_DIRECT)
aio, context = ctypes.CDLL(ctypes.util.find_library("aio")), ctypes.c_void_p()

def write_asynchronously():
    data, one = ctypes.create_string_buffer(4096), ctypes.c_long(1)
    request = ctypes.create_string_buffer(
        struct.pack("<16xHHIQQq16x", 1, 0, direct, ctypes.addressof(data), 4096, 0))
    assert aio.io_submit(context, one, (ctypes.c_void_p * 1)(ctypes.addressof(request))) == 1
    return aio.io_getevents(context, one, one, (ctypes.c_int64 * 4)(), None)

assert aio.io_setup(1, ctypes.byref(context)) == 0
exec(sys.argv[2])
print("ready", flush=True)
input()
print("calling", flush=True)
print(eval(sys.argv[3]), ctypes.get_errno())
"""
CALLS = [
    "os.stat('file')", "os.listdir()", "os.pread(plain, 9, 0)", "os.pread(direct, 9, 0)",
    "os.pwrite(plain, b'lost', 100)", "os.pwrite(direct, b'lost', 9000)", "os.fsync(plain)",
    "os.ftruncate(plain, 1)", "os.mkdir('lost')", "os.unlink('file')",
    "write_asynchronously()", "write_asynchronously()",  # Once for each signal.
]


def prepare(folder, call, setup=""):
    process = subprocess.Popen([sys.executable, "-c", PROGRAM, folder, setup, call],
                               stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    assert process.stdout.readline() == "ready\n"
    return process


def status_of(process):
    return Path(f"/proc/{process.pid}/status").read_text()


def await_blocked(process):
    def blocked():
        assert process.poll() is None
        return "State:\tR" not in status_of(process)

    process.stdin.write("\n")
    process.stdin.flush()
    assert process.stdout.readline() == "calling\n"
    wait_until("the call to wait", blocked)


@pytest.fixture
def place(new_bed):
    bed = new_bed(nodes=2)
    [node] = non_owners(bed)
    folder = node.mount_root / "Volume1"
    (folder / "file").write_bytes(CONTENTS)
    return bed, node, folder


def pause(bed, node):
    bed.target.send(signal.SIGSTOP)
    wait_until("the pause", lambda: node.state_of("Volume1")["mode"] == "VOLUME_MODE_PAUSED")
    # Only the first stat of the root waits, for a second. That would pass for the wait under test.
    (node.mount_root / "Volume1").stat()


def test_a_killed_process_ends_and_its_call_has_no_effect(place):
    bed, node, folder = place
    processes = [prepare(folder, call) for call in CALLS]
    pause(bed, node)
    for turn, process in enumerate(processes):
        await_blocked(process)
        number = [signal.SIGKILL, signal.SIGTERM][turn % 2]
        process.send_signal(number)
        assert process.wait(20) == -number, CALLS[turn]
    assert os.statvfs(folder).f_blocks > 0 and folder.is_dir()

    bed.target.send(signal.SIGCONT)
    for reader in bed.nodes:
        assert os.listdir(reader.mount_root / "Volume1") == ["file"]
        assert_same((reader.mount_root / "Volume1" / "file").read_bytes(), CONTENTS)


def test_a_signal_with_a_handler_ends_no_wait(place):
    bed, node, folder = place
    timer = ("signal.signal(signal.SIGALRM, lambda *_: None);"
             "signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)")
    writer = prepare(folder, "libc.pwrite(direct, b'kept', 4, ctypes.c_long(0))", timer)
    victim = prepare(folder, "os.stat('file')", timer)
    pause(bed, node)
    await_blocked(writer)
    await_blocked(victim)
    # The kernel has spent its one interrupt on the timer by now.
    wait_until("a tick", lambda: "ShdPnd:\t0000000000002000" in status_of(victim))
    victim.kill()
    assert victim.wait(20) == -signal.SIGKILL
    assert writer.poll() is None

    bed.target.send(signal.SIGCONT)
    assert writer.stdout.readline() == "4 0\n"
    writer.wait()
    assert_same((folder / "file").read_bytes(), b"kept" + CONTENTS[4:])


def test_a_read_that_has_begun_ends_but_a_write_is_waited_for(place):
    bed, node, folder = place
    reader = prepare(folder, "os.pread(direct, 4096, 8192)", "os.pread(direct, 4096, 8192)")
    writer = prepare(folder, "os.pwrite(direct, b'x' * 4096, 0)",
                     "os.pwrite(direct, b'y' * 4096, 0)")
    bed.target.send(signal.SIGSTOP)
    await_blocked(writer)
    await_blocked(reader)
    began = node.state_of("Volume1")["mode"] == "VOLUME_MODE_DIRECT"
    writer.kill()
    reader.kill()
    assert reader.wait(20) == -signal.SIGKILL
    wait_until("the pause", lambda: node.state_of("Volume1")["mode"] == "VOLUME_MODE_PAUSED")
    ended = writer.poll() is not None
    assert not (began and ended)

    bed.target.send(signal.SIGCONT)
    assert writer.wait(60) == -signal.SIGKILL
    data = (folder / "file").read_bytes()
    assert data[4096:] == CONTENTS[4096:] and (not began or data[:4096] == b"x" * 4096)
