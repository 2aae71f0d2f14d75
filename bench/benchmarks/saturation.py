"""Whether a cluster stays together while other programs want all of every core."""

import contextlib
import os
import time
from collections.abc import Iterator
from pathlib import Path

from testbed import Options, Testbed
from testbed.processes import Process
from workload.driver import Workload

from .model import Row, Settings, Suite

VOLUME = "Volume1"
HOGS_PER_CORE = 4
EVICTIONS, TAKEOVERS, PAUSE = NAMES = [
    "Cores saturated: nodes evicted", "Cores saturated: takeovers", "Cores saturated: pause"]


@contextlib.contextmanager
def saturated_cores(bed: Testbed) -> Iterator[None]:
    """Each hog has a session of its own, like a daemon, so the scheduler treats them alike. They
    run on a node, where taking the testbed down finds them."""
    with contextlib.ExitStack() as stack:
        for _ in range(HOGS_PER_CORE * len(os.sched_getaffinity(0))):
            command = bed.nodes[0].command(["sha256sum", "/dev/zero"])
            stack.callback(Process.spawn(command, Path(os.devnull)).ask_to_stop)
        yield


def epoch(bed: Testbed) -> int:
    return max(int(node.state_of(VOLUME)["epoch"]) for node in bed.nodes)


def run(folder: Path, settings: Settings, names: list[str]) -> Iterator[Row]:
    with Testbed.running(folder, Options(paths=2)) as bed:
        bed.await_health()
        first_epoch = epoch(bed)
        with Workload(bed) as work:
            with saturated_cores(bed):
                time.sleep(settings.saturation_seconds)
            evicted = [node for node in bed.nodes if work.failures(node)]
            work.excuse(*evicted)
            if evicted:
                work.start(*evicted)
            work.await_progress()
            rows = [Row(EVICTIONS, "count", [len(evicted)], at_most=0),
                    Row(TAKEOVERS, "count", [epoch(bed) - first_epoch], at_most=0),
                    Row(PAUSE, "s", [max(work.longest_pauses().values())])]
    yield from (row for row in rows if row.name in names)


SUITE = Suite(NAMES, None, run, "saturation")
