"""File redirection and planned moves, under a load that checks its data."""

import contextlib
import itertools
import mmap
import os
import threading

from support import (assert_same, assert_shares_files, keep_descriptors_to_this_thread, mentions,
                     noise, non_owners, opened, refusal, write_at, write_durably)
from testbed import KIB, MIB, wait_until

FILE_BYTES = 256 * KIB


def overwrite(path, model, flags):
    with opened(path, flags) as descriptor:
        for turn in itertools.count():
            data = noise(9000 + turn % 7, turn)
            offset = min(len(model), turn * 7001 % FILE_BYTES)
            write_at(descriptor, data, offset)
            model[offset:offset + len(data)] = data
            assert_same(os.pread(descriptor, 2 * FILE_BYTES, 0), model)
            yield


def buffered(path, model):
    return overwrite(path, model, 0)


def direct(path, model):
    return overwrite(path, model, os.O_DIRECT)


def appends(path, model):
    with opened(path, os.O_APPEND) as descriptor:
        for turn in itertools.count():
            record = noise(100 + turn % 50, turn)
            assert os.write(descriptor, record) == len(record)
            model += record
            assert os.fstat(descriptor).st_size == len(model)
            yield


def mapped(path, model):
    model += bytes(FILE_BYTES)
    write_durably(path, model)
    with opened(path) as descriptor, mmap.mmap(descriptor, FILE_BYTES) as memory:
        for turn in itertools.count():
            offset = turn * 7001 % (FILE_BYTES - 5000)
            memory[offset:offset + 5000] = model[offset:offset + 5000] = noise(5000, turn)
            if turn % 2:
                memory.flush()
            assert_same(memory[:], model)
            yield


def truncations(path, model):
    with opened(path) as descriptor:
        for turn in itertools.count():
            size, tail = turn * 30011 % 100_000, noise(3000, turn)
            os.ftruncate(descriptor, size)
            write_at(descriptor, tail, size)
            model[:] = model[:size].ljust(size, b"\0") + tail
            assert_same(os.pread(descriptor, FILE_BYTES, 0), model)
            yield


class Worker(threading.Thread):
    """Changes a file and a model of it alike, a step at a time."""

    def __init__(self, job, node):
        super().__init__(daemon=True)
        self.path = node.mount_root / "Volume1" / f"{job.__name__} on {node.name}"
        self.model = bytearray()
        self.steps = job(self.path, self.model)
        self.count, self.failure = 0, None
        self.stopping = threading.Event()

    def run(self):
        try:
            keep_descriptors_to_this_thread()
            with contextlib.closing(self.steps):
                for _ in self.steps:
                    self.count += 1
                    if self.stopping.wait(0.005):
                        break
        except BaseException as failure:
            self.failure = failure


@contextlib.contextmanager
def load_on(nodes):
    """Gives a function that waits for progress. At the end all the nodes read what was written."""
    workers = [Worker(job, node) for node in nodes
               for job in (buffered, direct, appends, mapped, truncations)]

    def await_progress():
        goals = {worker: worker.count + 4 for worker in workers}
        wait_until("progress", lambda: all(
            worker.count >= goal or worker.failure for worker, goal in goals.items()))
        assert {worker.path.name: worker.failure for worker in workers if worker.failure} == {}

    for worker in workers:
        worker.start()
    try:
        await_progress()
        yield await_progress
    finally:
        for worker in workers:
            worker.stopping.set()
    for worker in workers:
        worker.join()
        assert worker.failure is None, worker.path.name
        for node in nodes:
            assert_same((node.mount_root / "Volume1" / worker.path.name).read_bytes(), worker.model)


def modes(node):
    return {state["node"]: state["mode"].removeprefix("VOLUME_MODE_")
            for state in node.query("volume", "state", "Volume1")["states"]}


def kinds(node):
    return [event["kind"].removeprefix("EVENT_KIND_") for event in node.query("events")["events"]]


def storage_bytes_for_a_copy(node, seed):
    """What passes the node's storage cable while it writes 8 MiB and reads them."""
    def so_far():
        traffic = node.traffic()["storage1"]
        return traffic.received_bytes + traffic.sent_bytes

    before, data = so_far(), noise(8 * MIB, seed)
    with opened(node.mount_root / "Volume1" / "copy", os.O_DIRECT) as descriptor:
        write_at(descriptor, data, 0)
        assert_same(os.pread(descriptor, len(data), 0), data)
    return so_far() - before


def test_redirection_comes_and_goes_under_load(new_bed):
    bed = new_bed()
    with load_on(bed.nodes) as await_progress:
        for turn, state in enumerate(["on", "off"] * 4):
            reply = bed.nodes[turn % 3].query("volume", "redirect", "Volume1", state)
            assert (reply["redirected"], reply["pending"]) == (state == "on", [])
            assert set(modes(bed.nodes[0]).values()) == {
                "FILE_REDIRECTED" if state == "on" else "DIRECT"}
            await_progress()
    bed.nodes[0].covol("volume", "redirect", "Volume1", "off")  # No change, so no event.
    story = kinds(bed.nodes[1])
    assert [kind for kind in story if kind.startswith("REDIRECT_")] == [
        "REDIRECT_ON", "REDIRECT_OFF"] * 4
    assert "FILE_REDIRECTED" in story and "EVICTED" not in story


def test_a_redirected_node_leaves_the_array_alone_and_every_command_works(new_bed):
    bed = new_bed(nodes=2, spare_luns=1)
    owner, [node] = bed.owner("Volume1"), non_owners(bed)
    node.covol("volume", "redirect", "Volume1", "on")
    assert storage_bytes_for_a_copy(node, 1) < 2 * MIB

    [volume] = node.query("volume", "list")["volumes"]
    assert (volume["owner"], volume["redirected"]) == (owner.name, True)
    assert node.state_of("Volume1")["reasons"] == ["an administrator asked for it"]
    assert mentions(node.covol("status").stdout, f"Volume1 is file-redirected on {node.name}")
    extents = node.query("file", "map", "Volume1/copy")["extents"]
    assert sum(int(extent["length_bytes"]) for extent in extents) == 8 * MIB
    node.covol("volume", "create", "Volume2", "--lun", bed.target.luns[-1].id)
    assert node.state_of("Volume2")["mode"] == "VOLUME_MODE_DIRECT"

    owner.covol("volume", "redirect", "Volume1", "off")
    assert storage_bytes_for_a_copy(node, 2) > 16 * MIB


def test_redirection_reaches_a_node_that_was_down_and_outlives_the_owner(new_bed):
    bed = new_bed()
    owner, (asked, late) = bed.owner("Volume1"), non_owners(bed)
    bed.stop(late)
    assert mentions(asked.covol("volume", "redirect", "Volume1", "on").stdout,
                    f"unavailable on {late.name}")
    bed.start(late)
    wait_until("the late node", lambda: set(modes(asked).values()) == {"FILE_REDIRECTED"})

    with load_on([asked, late]) as await_progress:
        bed.kill(owner)
        await_progress()
    assert modes(asked) == {owner.name: "UNAVAILABLE", asked.name: "FILE_REDIRECTED",
                            late.name: "FILE_REDIRECTED"}

    bed.stop(asked, late)
    bed.start(*bed.nodes)
    wait_until("the restart", lambda: set(modes(asked).values()) == {"FILE_REDIRECTED"})
    assert_shares_files(bed.nodes)


def test_a_volume_moves_under_load(new_bed):
    bed = new_bed()
    with load_on(bed.nodes) as await_progress:
        for turn in range(6):
            if turn == 3:
                bed.nodes[0].covol("volume", "redirect", "Volume1", "on")
            owner = bed.owner("Volume1")
            successor, third = non_owners(bed)
            asked = [owner, successor, third][turn % 3]
            reply = asked.query("volume", "move", "Volume1", "--to", successor.name)
            assert (reply["former_owner"], reply["owner"]) == (owner.name, successor.name)
            assert bed.owner("Volume1") is successor
            await_progress()
    assert mentions(owner.covol("volume", "move", "Volume1", "--to", successor.name).stdout,
                    "already owns")
    story = [kind for kind in kinds(owner) if kind in ("MOVE_REQUESTED", "TOOK_OVER", "EVICTED")]
    assert story == ["TOOK_OVER"] + ["MOVE_REQUESTED", "TOOK_OVER"] * 6


def test_a_move_that_cannot_work_says_why(new_bed):
    bed = new_bed()
    owner, (stranded, stopped) = bed.owner("Volume1"), non_owners(bed)

    def move(volume, name):
        return refusal(owner, "volume", "move", volume, "--to", name)

    stranded.cut("storage")
    bed.stop(stopped)
    wait_until("block redirection", lambda: modes(owner)[stranded.name] == "BLOCK_REDIRECTED")
    assert mentions(move("Volume9", stopped.name), "no volume named 'Volume9'")
    assert mentions(move("Volume1", "node9"), "no node named 'node9'")
    assert mentions(move("Volume1", stopped.name), stopped.name, "does not answer")
    assert mentions(move("Volume1", stranded.name), stranded.name, "no working path")
    assert bed.owner("Volume1") is owner
    assert mentions(owner.covol("volume", "state").stdout, "block-redirected", "0/1",
                    "no working path")
