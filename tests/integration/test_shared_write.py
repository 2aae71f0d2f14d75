"""Nodes that overwrite one preallocated file at random, with O_DIRECT, all stay direct."""

import contextlib
import os
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from faults import VOLUME, await_owner_among, cast
from space import BLOCK, PUNCH, fallocate
from support import (assert_same, in_parallel, keep_descriptors_to_this_thread, noise, opened,
                     write_at, write_durably)
from testbed import KIB, MIB, Options
from workload.sectors import stamped

FILE_BYTES = 16 * MIB


@pytest.fixture
def bed(shared_bed):
    return shared_bed(Options(paths=2))


class SharedFile:
    """Its pieces belong to the nodes in turn, so that any order of writing has one outcome."""

    def __init__(self, nodes, name, preparation="written", size=FILE_BYTES):
        self.paths = [node.mount_root / VOLUME / name for node in nodes]
        self.model = bytearray(size)
        self._rounds = 0
        if preparation == "written":
            self.model[:] = noise(size)
            write_durably(self.paths[0], self.model)
        else:
            with opened(self.paths[0]) as descriptor:
                fallocate(descriptor, 0, 0, size)

    @contextlib.contextmanager
    def opened(self):
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(opened(path, os.O_DIRECT)) for path in self.paths]

    def overwrite(self, descriptors, piece, count):
        """Each node writes `count` pieces, and reads one of them for every four. To read reserved
        space it would have to ask, as another node may have written there."""
        self._rounds += 1

        def work(index, descriptor):
            chance = random.Random(f"{self._rounds} {index}")
            offsets = range(index * piece, len(self.model), len(descriptors) * piece)
            places = chance.choices(offsets, k=count)
            for step, at in enumerate(places):
                data = stamped(f"round {self._rounds}", at, piece, step)
                write_at(descriptor, data, at)
                self.model[at:at + piece] = data
                if step % 4 == 0:
                    at = places[chance.randint(0, step)]
                    assert_same(os.pread(descriptor, piece, at), self.model[at:at + piece])

        in_parallel(work, descriptors)

    def check(self, descriptors):
        for descriptor in descriptors:
            assert_same(os.pread(descriptor, 2 * len(self.model), 0), self.model)


def sent_bytes(node, kind):
    return sum(traffic.sent_bytes for network, traffic in node.traffic().items()
               if network.startswith(kind))


def assert_overwrites_are_direct(nodes, file, descriptors, piece=BLOCK, count=1000):
    def sent():
        return [sent_bytes(node, kind) for kind in ("cluster", "storage") for node in nodes]

    before = sent()
    file.overwrite(descriptors, piece, count)
    growth = [after - earlier for earlier, after in zip(before, sent())]
    assert max(growth[:len(nodes)]) < 0.03 * piece * count, growth
    assert min(growth[len(nodes):]) > piece * count, growth


@pytest.mark.parametrize("preparation", ["written", "fallocated"])
@pytest.mark.parametrize("pair", ["two members", "owner and member"])
def test_two_nodes_that_overwrite_one_file_leave_the_cluster_network_alone(bed, pair, preparation):
    member, (owner, other) = cast(bed, "member")
    nodes = [member, other if pair == "two members" else owner]
    file = SharedFile(nodes, f"{pair}, {preparation}", preparation)
    with file.opened() as descriptors:
        file.overwrite(descriptors, BLOCK, 300)  # They settle meanwhile.
        assert_overwrites_are_direct(nodes, file, descriptors)
        file.check(descriptors)
    for node in bed.nodes:
        assert_same((node.mount_root / VOLUME / file.paths[0].name).read_bytes(), file.model)


@pytest.mark.parametrize("preparation", ["written", "fallocated"])
@pytest.mark.parametrize("piece", [512, 128], ids=["sectors", "parts of sectors"])
def test_nodes_write_different_pieces_of_the_same_blocks(bed, piece, preparation):
    file = SharedFile(bed.nodes, f"{piece}, {preparation}", preparation, 384 * KIB)
    with file.opened() as descriptors:
        file.overwrite(descriptors, 512, 200)
        file.overwrite(descriptors, piece, 100)
        file.check(descriptors)


def test_everything_else_still_works_on_a_file_that_is_being_shared(bed):
    *nodes, third = bed.nodes
    file = SharedFile(nodes, "busy", size=2 * MIB)
    with file.opened() as descriptors, opened(third.mount_root / VOLUME / "busy") as cached:

        def write():
            file.model[1000:9000] = noise(8000)
            write_at(cached, noise(8000), 1000)

        def punch():
            file.model[5000:MIB] = bytes(MIB - 5000)
            fallocate(descriptors[0], PUNCH, 5000, MIB - 5000)

        def truncate_and_grow():
            file.model[MIB + 1:] = bytes(MIB - 1)
            os.ftruncate(cached, MIB + 1)
            os.ftruncate(descriptors[1], 2 * MIB)

        for change in (write, truncate_and_grow, punch, write):
            os.utime(cached, (1, 1))
            file.overwrite(descriptors, BLOCK, 100)
            assert os.fstat(cached).st_mtime > 1
            file.check([cached])
            change()
            file.check([*descriptors, cached])


@pytest.mark.parametrize("fault", ["one path", "all paths", "owner killed"])
def test_shared_writing_outlasts(new_bed, fault):
    bed = new_bed(paths=2)
    bed.await_health()
    owner, nodes = cast(bed, "owner")
    file = SharedFile(nodes, "disk")

    def strike():
        keep_descriptors_to_this_thread()
        if fault == "owner killed":
            bed.kill(owner)
            await_owner_among(nodes)
        else:
            nodes[0].cut("storage", 1 if fault == "one path" else None)
            nodes[0].await_paths(VOLUME, "down", "active" if fault == "one path" else "down")

    with file.opened() as descriptors, ThreadPoolExecutor(1) as pool:
        file.overwrite(descriptors, BLOCK, 300)
        striking = pool.submit(strike)
        while not striking.done():
            file.overwrite(descriptors, BLOCK, 50)
        striking.result()
        file.overwrite(descriptors, BLOCK, 100)
        file.check(descriptors)
        nodes[0].heal("storage")
        bed.await_health()
        file.overwrite(descriptors, BLOCK, 300)
        assert_overwrites_are_direct(nodes, file, descriptors)
        for descriptor in descriptors:
            os.fsync(descriptor)
        file.check(descriptors)
