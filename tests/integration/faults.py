"""What the fault tests share. They run on the target that COVOL_TARGET names, or on tgt."""

import contextlib
import errno
import os
import re
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import keep_descriptors_to_this_thread, non_owners, write_at
from testbed import MIB, run, wait_until
from testbed.commands import PATIENCE_SECONDS
from workload.sectors import stamped

TARGET = os.environ.get("COVOL_TARGET", "tgt")
VOLUME = "Volume1"
ROLES = pytest.mark.parametrize("role", ["owner", "member"])
BEYOND_DEAD_AFTER_SECONDS = 6
# Whether the kernel can repeat the requests that a killed daemon has left unanswered.
RESENDS = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) >= (6, 9)


def cast(bed, role):
    """A node in that role, and the others. If the owner is among those, it is the first."""
    owner, members = bed.owner(VOLUME), non_owners(bed)
    return (owner, members) if role == "owner" else (members[0], [owner, *members[1:]])


def start_afresh(bed):
    bed.kill(*bed.nodes)
    for node in bed.nodes:
        node.heal("storage")
        node.heal("cluster")
        node.configure()
    bed.start(*bed.nodes)


def term(node):
    """The owner's name and the epoch, as that node knows them."""
    state = node.state_of(VOLUME)
    return state.get("owner"), state.get("epoch")


def await_owner_among(nodes):
    by_name = {node.name: node for node in nodes}
    return wait_until(f"one of {list(by_name)} to be the owner",
                      lambda: by_name.get(term(nodes[0])[0]))


def await_fence(bed, node, witness):
    """Until the array has no registration of `node`."""

    def registered():
        keys = witness.query("lun", "keys", bed.target.luns[0].id)["keys"]
        return [entry["node"] for entry in keys]

    wait_until(f"{node.name}'s key to go", lambda: node.name not in registered())


def let_the_deadlines_pass():
    """The length of a fault that must evict nobody, although it outlasts `dead_after`."""
    time.sleep(BEYOND_DEAD_AFTER_SECONDS)


@contextlib.contextmanager
def frozen(service):
    service.send(signal.SIGSTOP)
    wait_until(f"{service.name} to freeze", lambda: service.process.frozen)
    yield
    service.send(signal.SIGCONT)


def assert_rejoins_after_eviction(work, node):
    """Its programs that had files open for writing get EIO, and new ones work."""
    writers = {"overwrites", "holes", "appends"}
    wait_until(f"errors on {node.name}", lambda: writers <= work.failures(node).keys())
    failures = work.failures(node).values()
    assert {failure.errno for failure in failures} == {errno.EIO}, failures
    node.await_mode(VOLUME, "DIRECT")
    work.start(node)


def bytes_sent_for_a_write(writer, size_bytes, *links):
    """How much each (host, kind of network) has sent while `writer` wrote a file."""

    def sent():
        return [sum(traffic.sent_bytes for network, traffic in host.traffic().items()
                    if network.startswith(kind)) for host, kind in links]

    before = sent()
    run(["dd", "if=/dev/urandom", f"of={writer.mount_root / VOLUME / 'bulk'}", f"bs={MIB}",
         f"count={size_bytes // MIB}", "iflag=fullblock", "oflag=direct", "conv=fsync"])
    return [after - earlier for earlier, after in zip(before, sent())]


def lun_holds(bed, data):
    """Whether those bytes are anywhere on the volume's LUN."""
    with open(bed.target.luns[0].file, "rb", buffering=0) as file:
        try:
            while True:
                file.seek(file.tell(), os.SEEK_DATA)
                if data in os.pread(file.fileno(), MIB + len(data), file.tell()):
                    return True
                file.seek(MIB, os.SEEK_CUR)
        except OSError as error:
            assert error.errno == errno.ENXIO
    return False


class Disk:
    """A small file, open for direct I/O on one node. A thread of its own does the waiting."""

    SIZE_BYTES = 4096

    def __init__(self, node, name):
        self._name = name
        self._thread = ThreadPoolExecutor(1, initializer=keep_descriptors_to_this_thread)
        self._file = self._call(os.open, node.mount_root / VOLUME / name,
                                os.O_RDWR | os.O_CREAT | os.O_DIRECT)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        closing = self._thread.submit(os.close, self._file)
        self._thread.shutdown(wait=False)
        if not failure and (error := closing.exception(PATIENCE_SECONDS)):
            assert error.errno == errno.EIO  # After an eviction, which the tests check otherwise.

    def contents(self, label):
        return stamped(f"{self._name} {label}", 0, self.SIZE_BYTES, 0)

    def begin_write(self, label):
        """A future, which is done when the write is durable."""

        def write():
            write_at(self._file, self.contents(label), 0)
            os.fdatasync(self._file)

        return self._thread.submit(write)

    def write(self, label):
        self.begin_write(label).result(PATIENCE_SECONDS)

    def read(self):
        return self._call(os.pread, self._file, self.SIZE_BYTES, 0)

    def _call(self, function, *arguments):
        return self._thread.submit(function, *arguments).result(PATIENCE_SECONDS)
