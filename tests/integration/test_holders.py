"""`file holders`: who has a file open, and who has locked what."""

import contextlib
import os
import subprocess
import sys

from support import mentions, opened, refusal, write_at
from testbed import wait_until

LOCKER = """
import ctypes, fcntl, os, sys
ctypes.CDLL(None).prctl(15, os.fsencode(sys.argv[2]))  # PR_SET_NAME
file = os.open(sys.argv[1], os.O_RDWR)
exec(sys.argv[3])
print("locked", flush=True)
sys.stdin.read()
"""


@contextlib.contextmanager
def locker(path, name, statement):
    with subprocess.Popen([sys.executable, "-c", LOCKER, path, name, statement],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"locked\n"
        yield process.pid


def test_every_node_names_each_locks_node_process_and_range(bed):
    first, second, third = (node.mount_root / "Volume1/held" for node in bed.nodes)
    first.write_bytes(b"")
    ranges = "fcntl.lockf(file, fcntl.LOCK_SH, 2, 100); fcntl.lockf(file, fcntl.LOCK_EX, 0, 4096)"
    with (locker(second, b"a\xff\n\x1b\"b", ranges) as ranger,
          locker(third, "backup", "fcntl.flock(file, fcntl.LOCK_EX)") as flocker):
        for node in bed.nodes:
            report = node.query("file", "holders", "Volume1/held")
            assert {"node2", "node3"} <= {opener["node"] for opener in report["openers"]}
            name = r'a\xff\x0a\x1b"b'
            assert [tuple(lock.values()) for lock in report["locks"]] == [
                ("node2", ranger, name, "LOCK_FAMILY_FCNTL", "LOCK_TYPE_SHARED", "100", "2",
                 "uses read, write"),
                ("node2", ranger, name, "LOCK_FAMILY_FCNTL", "LOCK_TYPE_EXCLUSIVE", "4096", "0",
                 ""),
                ("node3", flocker, "backup", "LOCK_FAMILY_FLOCK", "LOCK_TYPE_EXCLUSIVE", "0", "0",
                 "")]
        rows = bed.nodes[0].covol("file", "holders", "Volume1/held").stdout.splitlines()
        assert [row.split()[:6] for row in rows[-3:]] == [
            ["node2", str(ranger), name, "fcntl", "shared", "100-101"],
            ["node2", str(ranger), name, "fcntl", "exclusive", "4096-end"],
            ["node3", str(flocker), "backup", "flock", "exclusive", "0-end"]]
    wait_until("the locks to end",
               lambda: "no locks" in bed.nodes[0].covol("file", "holders", "Volume1/held").stdout)


def test_a_writer_is_told_from_a_reader(bed):
    writer, asked, _ = bed.nodes
    with opened(writer.mount_root / "Volume1/written", os.O_DIRECT) as file:
        write_at(file, bytes(4096), 0)
        assert asked.query("file", "holders", "Volume1/written")["openers"] == [
            {"node": writer.name, "may_write": True, "shares_writes": False}]
    (writer.mount_root / "Volume1/folder").mkdir()
    assert mentions(refusal(asked, "file", "holders", "Volume1/folder"), "not a regular file")
    assert mentions(refusal(asked, "file", "holders", "Volume1/absent"), "does not exist")
