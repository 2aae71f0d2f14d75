"""How quickly a large image is made, and how few extents random writes leave, on a non-owner."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import testbed
from testbed import GIB, KIB, Node, Options, Testbed

from .fio import Job, run_fio
from .model import Row, Settings, Suite

VOLUME = "Volume1"
CREATE, EXTENTS = NAMES = ["Create a 500 GiB qcow2, metadata", "Extents after 4 KiB random fill"]


def create_image(node: Node) -> float:
    image = node.mount_root / VOLUME / "disk.qcow2"
    start = time.monotonic()
    testbed.run(["qemu-img", "create", "-f", "qcow2", "-o", "preallocation=metadata", image,
                 "500G"], seconds=300)
    seconds = time.monotonic() - start
    testbed.run(["qemu-img", "check", image], seconds=300)
    image.unlink()
    return seconds


def fill_at_random(node: Node, size_bytes: int) -> float:
    file = node.mount_root / VOLUME / "disk.raw"
    with file.open("wb") as sparse:
        sparse.truncate(size_bytes)
    run_fio(Job("randwrite", 4 * KIB, 32), file, size_bytes)
    extents = node.query("file", "map", f"{VOLUME}/{file.name}")["extents"]
    if sum(int(extent["length_bytes"]) for extent in extents) != size_bytes:
        raise testbed.TestbedError(f"fio has left holes in {file}")
    file.unlink()
    return len(extents)


def run(folder: Path, settings: Settings, names: list[str]) -> Iterator[Row]:
    with Testbed.running(folder, Options(size_bytes=4 * GIB)) as bed:
        owner = bed.owner(VOLUME)
        node = next(node for node in bed.nodes if node is not owner)
        if CREATE in names:
            yield Row(CREATE, "s", at_most=10).measure(settings.rounds, partial(create_image, node))
        if EXTENTS in names:
            yield Row(EXTENTS, "count", at_most=4096).measure(
                settings.rounds, partial(fill_at_random, node, settings.file_bytes))


SUITE = Suite(NAMES, None, run, "images")
