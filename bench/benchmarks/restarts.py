"""How long I/O waits while its daemon is replaced. Any error ends the benchmark."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from testbed import KIB, MIB, Node, Options, Testbed, TestbedError, wait_until

from .disks import Load, fio_on, vhost_on
from .fio import Job
from .model import Row, Settings, Suite

VOLUME = "Volume1"
JOB = Job("randwrite", 4 * KIB, 32)
LOAD_SECONDS = 4
GOAL_SECONDS = 1
# After a kill, NBD and vhost-user clients wait for as long as they take to connect again.
ROWS = {f"{event} of {role}: {way}": (event == "Kill", role == "the owner", way)
        for event, ways in [("Restart", ("FUSE", "NBD", "vhost")), ("Kill", ("FUSE",))]
        for role in ("a member", "the owner") for way in ways}


def load_on(node: Node, way: str, file: Path) -> Load:
    if way == "FUSE":
        return fio_on(file)
    socket = node.nbd_socket.with_name("vhost.sock")
    node.covol("export", "add", "disk", f"{VOLUME}/{file.name}", "--vhost", str(socket))
    return vhost_on(socket) if way == "vhost" else fio_on(
        f"nbd+unix:///disk?socket={node.nbd_socket}")


def longest_wait(bed: Testbed, killed: bool, is_owner: bool, way: str, size_bytes: int) -> float:
    owner = bed.owner(VOLUME)
    node = next(node for node in bed.nodes if (node is owner) == is_owner)
    file = node.mount_root / VOLUME / "disk.raw"
    file.touch()
    os.truncate(file, size_bytes)
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(load_on(node, way, file), JOB, size_bytes, LOAD_SECONDS)
        wait_until("the load", lambda: file.stat().st_blocks > 0 or writing.done())
        time.sleep(1)
        bed.restart(node, killed=killed)
        if writing.done():
            raise TestbedError(f"the load ended before the restart did: {writing.result()}")
        longest_us = writing.result().longest_us
    if way != "FUSE":
        node.covol("export", "remove", "disk", "--force")
    file.unlink()
    assert longest_us is not None
    return longest_us / 1e6


def run(folder: Path, settings: Settings, names: list[str]) -> Iterator[Row]:
    with Testbed.running(folder, Options(size_bytes=4 * settings.file_bytes + 128 * MIB)) as bed:
        for name in names:
            killed, is_owner, way = ROWS[name]
            row = Row(name, "s", at_most=None if killed else GOAL_SECONDS)
            yield row.measure(settings.rounds, partial(longest_wait, bed, killed, is_owner, way,
                                                       settings.file_bytes))


SUITE = Suite(list(ROWS), None, run, "restarts")
