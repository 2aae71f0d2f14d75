"""How long programs wait when something fails, with default settings.

Any wrong data, and any error on a node that the fault should spare, ends the benchmark.
"""

import signal
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from testbed import Node, Options, Testbed
from workload.driver import Workload

from .model import Row, Settings, Suite

VOLUME = "Volume1"
REST_SECONDS = 0.05


@dataclass(frozen=True)
class Fault:
    goals: dict[str, float]  # The most seconds, by the name of each row.
    suffer: Callable[[Testbed, Workload, Settings], list[float]]  # Gives a figure for each.
    is_long: bool = False  # Then it has one round.


def longest_pause(work: Workload, since: float) -> float:
    work.await_progress()
    return max(work.longest_pauses(since).values())


def kill_owner(bed: Testbed, work: Workload, _settings: Settings) -> list[float]:
    owner = bed.owner(VOLUME)
    work.excuse(owner)
    since = time.monotonic()
    bed.kill(owner)
    return [longest_pause(work, since), work.longest_pauses(since)["overwrites"]]


def freeze_owner(bed: Testbed, work: Workload, _settings: Settings) -> list[float]:
    owner = bed.owner(VOLUME)
    work.excuse(owner)
    since = time.monotonic()
    owner.send(signal.SIGSTOP)
    work.await_progress()
    owner.send(signal.SIGCONT)
    bed.await_health()
    return [longest_pause(work, since)]


def cut_paths(role: str, index: int | None, bed: Testbed, work: Workload,
              settings: Settings) -> list[float]:
    owner = bed.owner(VOLUME)
    node: Node = next(node for node in bed.nodes if (node is owner) == (role == "Owner"))
    since = time.monotonic()
    node.cut("storage", index)
    node.await_paths(VOLUME, "down", "active" if index else "down")
    work.await_progress()
    time.sleep(settings.seconds)
    node.heal("storage", index)
    repaired = time.monotonic()
    node.await_paths(VOLUME, "active", "active")
    node.await_mode(VOLUME, "DIRECT")
    direct_after = time.monotonic() - repaired
    return [longest_pause(work, since), direct_after]


def freeze_target(bed: Testbed, work: Workload, settings: Settings) -> list[float]:
    bed.target.send(signal.SIGSTOP)
    time.sleep(settings.freeze_seconds)
    since = time.monotonic()
    bed.target.send(signal.SIGCONT)
    return [longest_pause(work, since)]


def restart_target(bed: Testbed, work: Workload, settings: Settings) -> list[float]:
    bed.target.kill()
    time.sleep(settings.seconds)
    bed.target.start()
    return [longest_pause(work, time.monotonic())]


FAULTS = [
    Fault({"Owner killed: metadata": 3, "Owner killed: overwrites": 0.5}, kill_owner),
    Fault({"Owner frozen": 5}, freeze_owner),
    *(Fault({f"{role} loses {paths}: pause": 5, f"{role} loses {paths}: return": 15},
            partial(cut_paths, role, index))
      for role in ("Member", "Owner") for paths, index in [("one path", 1), ("all paths", None)]),
    Fault({"Target frozen: beyond the outage": 5}, freeze_target, is_long=True),
    Fault({"Target restart: beyond the outage": 5}, restart_target),
]


def run(folder: Path, settings: Settings, names: list[str]) -> Iterator[Row]:
    for fault in FAULTS:
        if fault.goals.keys().isdisjoint(names):
            continue
        rows = [Row(name, "s", at_most=goal) for name, goal in fault.goals.items()]
        for _ in range(1 if fault.is_long else settings.rounds):
            # A new cluster each time, since nodes distrust a path or a node that keeps failing.
            with Testbed.running(folder / "bed", Options(paths=2)) as bed:
                bed.await_health()
                with Workload(bed, rest_seconds=REST_SECONDS) as work:
                    for row, figure in zip(rows, fault.suffer(bed, work, settings), strict=True):
                        row.covol.append(figure)
        yield from (row for row in rows if row.name in names)


SUITE = Suite([name for fault in FAULTS for name in fault.goals], None, run, "pauses")
