"""Paths fail and return under a workload that checks its data. Run with -s to see the pauses."""

import errno
import os
import signal
import threading
import time

import pytest

from support import (assert_same, fails_with, in_parallel, keep_descriptors_to_this_thread, noise,
                     non_owners, opened, write_at, write_durably)
from testbed import KIB, MIB, wait_until

PIECE_BYTES = 512 * KIB
PIECES = 4


class Writer(threading.Thread):
    """Overwrites the pieces of a file in turn, and reads each back before it comes round again."""

    def __init__(self, path):
        super().__init__(daemon=True)
        self.path, self.rounds, self.longest_pause = path, 0, 0.0
        self.failure, self.stopping = None, False
        self.pieces = [bytes(PIECE_BYTES)] * PIECES

    def run(self):
        try:
            keep_descriptors_to_this_thread()
            write_durably(self.path, b"".join(self.pieces))
            with opened(self.path, os.O_DIRECT) as descriptor:
                while not self.stopping:
                    self._round(descriptor)
        except BaseException as failure:
            self.failure = failure

    def _round(self, descriptor):
        started, number = time.monotonic(), self.rounds % PIECES
        assert_same(os.pread(descriptor, PIECE_BYTES, number * PIECE_BYTES), self.pieces[number])
        self.pieces[number] = noise(4 * KIB, f"{self.path.name} {self.rounds}") * 128
        write_at(descriptor, self.pieces[number], number * PIECE_BYTES)
        if self.rounds % 3 == 0:
            os.fsync(descriptor)
        self.longest_pause = max(self.longest_pause, time.monotonic() - started)
        self.rounds += 1


class Workload:
    """Writers on every node. At the end the data is whole, and nobody was evicted or deposed."""

    def __init__(self, bed):
        self.bed = bed
        self.writers = [Writer(node.mount_root / "Volume1" / f"{node.name}-{number}")
                        for node in bed.nodes for number in range(3)]

    def __enter__(self):
        self.term = term_of(self.bed)
        for writer in self.writers:
            writer.start()
        self.await_progress("at first")
        return self

    def __exit__(self, failure, *_):
        for writer in self.writers:
            writer.stopping = True
        if failure:
            return
        for writer in self.writers:
            writer.join()
            assert writer.failure is None
            for node in self.bed.nodes:
                copy = node.mount_root / "Volume1" / writer.path.name
                assert_same(copy.read_bytes(), b"".join(writer.pieces))
        assert term_of(self.bed) == self.term
        assert not any("evicting" in node.log.read_text() for node in self.bed.nodes)

    def await_progress(self, when):
        goals = {writer: writer.rounds + PIECES for writer in self.writers}
        wait_until(f"I/O {when}", lambda: all(
            writer.rounds >= goal or writer.failure for writer, goal in goals.items()))
        assert [writer.failure for writer in self.writers if writer.failure] == []
        print(f"Longest pause {when}: {max(each.longest_pause for each in self.writers):.2f} s")
        for writer in self.writers:
            writer.longest_pause = 0.0


def term_of(bed):
    state = bed.owner("Volume1").state_of("Volume1")
    return state["owner"], state["epoch"]


def await_paths(node, *conditions):
    def reached():
        paths = node.state_of("Volume1").get("paths", [])
        found = [path["condition"].removeprefix("PATH_CONDITION_").lower() for path in paths]
        return found == list(conditions)

    started = time.monotonic()
    wait_until(f"{node.name}'s paths to be {conditions}", reached)
    print(f"{node.name}'s paths were {conditions} after {time.monotonic() - started:.2f} s")


def registrations(bed):
    keys = bed.owner("Volume1").query("lun", "keys", bed.target.luns[0].id)["keys"]
    return {entry["node"]: entry["registrations"] for entry in keys}


def reset_connections(bed, addresses):
    for session, address in bed.target.sessions().items():
        if address in addresses:
            bed.target.drop_session(session)


def assert_nothing_piled_up(bed):
    for node in bed.nodes:
        await_paths(node, "active", "active")
    assert registrations(bed) == {node.name: 2 for node in bed.nodes}
    wait_until("one session for each path",
               lambda: len(bed.target.sessions()) == 2 * len(bed.nodes))


@pytest.fixture
def bed(new_bed):
    bed = new_bed(nodes=2, paths=2)
    for node in bed.nodes:
        await_paths(node, "active", "active")
    return bed


@pytest.mark.parametrize("role", ["member", "owner"])
def test_io_survives_the_loss_of_either_path(bed, role):
    node = bed.owner("Volume1") if role == "owner" else non_owners(bed)[0]
    with Workload(bed) as workload:
        # Each time, the owner's reservation is on the path that is cut.
        for index, conditions in [(1, ("down", "active")), (2, ("active", "down"))]:
            node.cut("storage", index)
            await_paths(node, *conditions)
            workload.await_progress(f"without path {index}")
            assert f"1/2 ({', '.join(conditions)})" in node.covol("volume", "state").stdout

            node.heal("storage", index)
            await_paths(node, "active", "active")
            before = node.traffic()[f"storage{index}"].sent_bytes
            workload.await_progress(f"as path {index} returned")
            wait_until("data on the path that returned",
                       lambda: node.traffic()[f"storage{index}"].sent_bytes > before + MIB)
    assert_nothing_piled_up(bed)


def test_resets_leave_no_sessions_or_keys_behind(bed):
    with Workload(bed) as workload:
        for number in range(12):
            node = bed.nodes[number % 2]
            reset_connections(bed, node.addresses("storage")[:1 if number < 4 else 2])
            workload.await_progress(f"after reset {number + 1}")

    # A path that keeps failing is logged in, but long on probation.
    def settled():
        paths = {node.name: node.state_of("Volume1")["paths"] for node in bed.nodes}
        in_use = {name: sum(path["up"] for path in found) for name, found in paths.items()}
        return registrations(bed) == in_use and len(bed.target.sessions()) == 4

    wait_until("one session for each path, and one key for each that is in use", settled)


def test_a_frozen_target_costs_no_session(bed):
    logged = {node: len(node.log.read_text()) for node in bed.nodes}
    with Workload(bed) as workload:
        bed.target.send(signal.SIGSTOP)
        for node in bed.nodes:
            await_paths(node, "silent", "silent")
        time.sleep(float(os.environ.get("COVOL_FREEZE_SECONDS", 7)))  # The fault's length.
        bed.target.send(signal.SIGCONT)
        workload.await_progress("after the thaw")
    for node in bed.nodes:
        assert "is down" not in node.log.read_text()[logged[node]:]


def test_the_targets_pings_cost_no_session_amid_large_writes(bed):
    node, sessions = non_owners(bed)[0], bed.target.sessions()
    deadline = time.monotonic() + 5  # Some pings' worth.

    def write(number, _):
        data = noise(4 * MIB, number)
        with opened(node.mount_root / "Volume1" / f"file{number}", os.O_DIRECT) as descriptor:
            while time.monotonic() < deadline:
                write_at(descriptor, data, 0)

    in_parallel(write, range(8))
    assert bed.target.sessions() == sessions


def test_a_node_starts_and_stops_beside_a_silent_portal(bed):
    node = non_owners(bed)[0]
    node.cut("storage", 1)
    await_paths(node, "down", "active")
    assert bed.stop(node) == [0]
    bed.start(node)
    await_paths(node, "down", "active")
    with Workload(bed):
        node.heal("storage", 1)
        assert_nothing_piled_up(bed)


def test_a_fenced_nodes_returning_path_does_not_undo_the_fence(bed):
    owner, node = bed.owner("Volume1"), non_owners(bed)[0]
    here, there = (each.mount_root / "Volume1/file" for each in (node, owner))
    write_durably(here, noise(MIB, 1))
    failures = []

    def write_late(descriptor):
        try:
            write_at(descriptor, noise(MIB, 2), 0)
            os.fsync(descriptor)
        except OSError as error:
            failures.append(error)

    descriptor = os.open(here, os.O_RDWR | os.O_DIRECT)
    try:
        write_at(descriptor, noise(MIB, 1), 0)
        os.fsync(descriptor)
        node.cut("storage")
        late = threading.Thread(target=write_late, args=[descriptor], daemon=True)
        late.start()
        node.cut("cluster")
        write_durably(there, noise(MIB, 3))  # Waits for the eviction.
        assert registrations(bed) == {owner.name: 2}

        node.heal("storage", 2)
        late.join()
        assert failures
        node.heal("storage", 1)
        node.heal("cluster")
        await_paths(node, "active", "active")
        with fails_with(errno.EIO):
            write_at(descriptor, noise(MIB, 2), 0)
    finally:
        with fails_with(errno.EIO):
            os.close(descriptor)
    bed.await_mounts()
    for path in (here, there):
        assert_same(path.read_bytes(), noise(MIB, 3))
