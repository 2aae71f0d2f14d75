"""What moving volumes costs, what balancing them gains, and what a daemon takes while idle."""

import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from testbed import MIB, Options, Testbed

from .model import Row, Settings, Suite
from .probes import during, probing

MOVE = "Move: metadata pause"
DIRECT = "Move: other nodes' direct I/O"
MEAN = "Metadata latency, mean"
TAIL = "Metadata latency, p99"
MEMORY = "Idle daemon: memory"
CPU = "Idle daemon: CPU"
LOAD_REST_SECONDS = 0.05
SETTLING_SECONDS = 0.6  # A node that is deposed twice in a second backs off.


def move_pauses(bed: Testbed, settings: Settings) -> Iterator[Row]:
    """Two nodes pass one volume back and forth, and the others do direct I/O on it."""
    volume, pair, others = bed.volumes[-1], bed.nodes[:2], bed.nodes[2:]
    pair[0].covol("volume", "move", volume, "--to", pair[0].name)
    spans = []
    with (probing("rename", bed.nodes, bed.volumes[:-1], LOAD_REST_SECONDS),
          probing("rename", bed.nodes, [volume], 0.002) as renames,
          probing("overwrite", others, [volume], 0.002) as overwrites):
        for number in range(1, 4 * settings.rounds + 2):
            time.sleep(SETTLING_SECONDS)
            start = time.monotonic()
            others[0].covol("volume", "move", volume, "--to", pair[number % 2].name)
            spans.append((start, time.monotonic()))
    yield Row(MOVE, "ms", [max(during(renames, *span)) for span in spans], median_at_most=100)
    yield Row(DIRECT, "ms", [max(during(overwrites, *span)) for span in spans])


def latencies(bed: Testbed, settings: Settings) -> Iterator[Row]:
    mean, tail = Row(MEAN, "ms"), Row(TAIL, "ms")
    node = bed.nodes[0]
    for number in range(2 * settings.rounds):
        balanced = number % 4 in (0, 3)
        if balanced:
            node.covol("cluster", "balance")
        for volume in [] if balanced else bed.volumes:
            node.covol("volume", "move", volume, "--to", node.name)
        with probing("rename", bed.nodes, bed.volumes, LOAD_REST_SECONDS) as steps:
            start = time.monotonic()
            time.sleep(settings.seconds)
            end = time.monotonic()
        lengths = during(steps, start, end)
        (mean.covol if balanced else mean.peer).append(statistics.mean(lengths))
        (tail.covol if balanced else tail.peer).append(statistics.quantiles(lengths, n=100)[-1])
    yield from (mean, tail)


def idle_costs(bed: Testbed, settings: Settings) -> Iterator[Row]:
    memory, cpu = Row(MEMORY, "MiB", at_most=150), Row(CPU, "%", at_most=5)
    bed.nodes[0].covol("cluster", "balance")
    daemons = [node.process for node in bed.nodes if node.process]
    for _ in range(settings.rounds):
        before = [daemon.cpu_seconds for daemon in daemons]
        time.sleep(settings.seconds)
        used = max(daemon.cpu_seconds - earlier for daemon, earlier in zip(daemons, before))
        cpu.covol.append(100 * used / settings.seconds)
        memory.covol.append(max(daemon.memory_bytes() for daemon in daemons) / MIB)
    yield from (memory, cpu)


PARTS = [({MOVE, DIRECT}, move_pauses), ({MEAN, TAIL}, latencies), ({MEMORY, CPU}, idle_costs)]


def run(folder: Path, settings: Settings, names: list[str]) -> Iterator[Row]:
    with Testbed.running(folder / "bed", Options(nodes=4, volumes=12, size_bytes=256 * MIB)) as bed:
        bed.await_health()
        for rows, part in PARTS:
            if not rows.isdisjoint(names):
                yield from (row for row in part(bed, settings) if row.name in names)


SUITE = Suite([MOVE, DIRECT, MEAN, TAIL, MEMORY, CPU], "one node owning all twelve volumes", run,
              "ownership")
