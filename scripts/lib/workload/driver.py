"""Runs a worker on each of some nodes. It never touches a mount itself, so none can hang it."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType

from testbed import Node, Testbed, TestbedError, run, wait_until
from testbed.commands import PATIENCE_SECONDS

from .jobs import JOBS
from .ledger import Failure, Ledger

KINDS = tuple(JOBS)
# With these alone, no node waits for anything that another holds.
PRIVATE_KINDS = tuple(kind for kind in KINDS if kind != "handovers")
STEPS_OF_PROGRESS = 3
SLOWEST_AUDIT_STEPS_PER_SECOND = 100
LIBRARY = Path(__file__).resolve().parents[1]


@dataclass
class Worker:
    number: int
    node: Node
    process: subprocess.Popen[bytes]
    excused: bool = False

    def ask_to_stop(self) -> None:
        assert self.process.stdin is not None
        self.process.stdin.close()

    def await_end(self) -> None:
        wait_until(f"the worker on {self.node.name} to end",
                   lambda: self.process.poll() is not None)
        if self.process.returncode != 0:
            raise TestbedError(f"the worker on {self.node.name} ended with status "
                               f"{self.process.returncode}")


class Workload:
    """A context manager. Leaving it stops the work, and checks all of it from other nodes.

    A wrong answer raises TestbedError, and so does an error on a node that was not excused. An
    eviction always gives errors, so a node that has none was not evicted.
    """

    def __init__(self, bed: Testbed, nodes: Sequence[Node] | None = None,
                 kinds: Sequence[str] = KINDS, rest_seconds: float = 0.1) -> None:
        self._bed = bed
        self._first_nodes = nodes or bed.nodes
        self._kinds = kinds
        self._rest_seconds = rest_seconds  # Between two steps of a job.
        self._workers: list[Worker] = []

    def __enter__(self) -> "Workload":
        self._ledgers = Path(tempfile.mkdtemp(prefix="work-", dir=self._bed.folder))
        try:
            run(["mkdir", self.folder_on(self._first_nodes[0])])
            self.start(*self._first_nodes)
        except BaseException:
            self._abandon()
            raise
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 traceback: TracebackType | None) -> None:
        try:
            if error is None:
                self._stop(self._workers)
                self._check()
                self._audit()
        finally:
            self._abandon()

    def folder_on(self, node: Node) -> Path:
        return node.mount_root / self._bed.volumes[0] / self._ledgers.name

    def start(self, *nodes: Node) -> None:
        """New workers, with new files, in place of any that those nodes have."""
        self._stop([worker for worker in self._workers if worker.node in nodes])
        for node in nodes:
            number = len(self._workers)
            command = self._command([(node, number)], audit=False)
            process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
            self._workers.append(Worker(number, node, process))
        self.await_progress(nodes)

    def excuse(self, *nodes: Node) -> None:
        """Their present workers may get errors and need not progress. Their data still counts."""
        for worker in self._workers:
            worker.excused = worker.excused or worker.node in nodes

    def await_progress(self, nodes: Sequence[Node] | None = None,
                       kinds: Sequence[str] | None = None) -> None:
        """Until each job has done some steps that it began after this call."""
        goals = [(f"{kind} on {worker.node.name}", ledger, ledger.steps + STEPS_OF_PROGRESS)
                 for worker, kind, ledger in self._jobs(nodes, kinds) if not worker.excused]
        if not goals:
            raise TestbedError("no such job is at work")

        def stuck() -> list[str]:
            return [name for name, ledger, goal in goals if ledger.steps < goal]

        try:
            wait_until("progress", lambda: bool(self._complaints()) or not stuck())
        except TestbedError as error:
            raise TestbedError(f"{error} of {', '.join(stuck())}") from None
        self._check()

    def failures(self, node: Node) -> dict[str, Failure]:
        """Those of the node's latest worker, by kind."""
        latest = {kind: ledger.failure for _, kind, ledger in self._jobs([node], None)}
        return {kind: failure for kind, failure in latest.items() if failure}

    def longest_pauses(self, since: float = 0.0) -> dict[str, float]:
        """By kind, of the workers that are not excused. `since` is from time.monotonic()."""
        return {kind: max((ledger.longest_pause(since)
                           for worker, _, ledger in self._jobs(None, [kind]) if not worker.excused),
                          default=0.0)
                for kind in self._kinds}

    def _jobs(self, nodes: Sequence[Node] | None,
              kinds: Sequence[str] | None) -> Iterator[tuple[Worker, str, Ledger]]:
        for worker in self._workers:
            if nodes is None or worker.node in nodes:
                for kind in kinds or self._kinds:
                    yield worker, kind, Ledger(self._ledgers, worker.number, kind)

    def _complaints(self) -> list[str]:
        return [f"on {worker.node.name}, {failure}"
                for worker, _, ledger in self._jobs(None, None)
                if (failure := ledger.failure) and (failure.errno is None or not worker.excused)]

    def _check(self) -> None:
        if complaints := self._complaints():
            raise TestbedError("\n  ".join(["the workload failed:", *complaints]))

    def _audit(self) -> None:
        running = [node for node in self._bed.nodes if node.running]
        views = [(next((node for node in running if node is not worker.node), worker.node),
                  worker.number) for worker in self._workers]
        steps = sum(ledger.steps for _, _, ledger in self._jobs(None, None))
        result = run(self._command(views, audit=True), check=False,
                     seconds=PATIENCE_SECONDS + steps / SLOWEST_AUDIT_STEPS_PER_SECOND)
        if result.returncode != 0:
            raise TestbedError(f"the workload's files are not as it left them:\n{result.stderr}")

    def _command(self, workers: list[tuple[Node, int]], *, audit: bool) -> list[str]:
        order = {"workers": [(str(self.folder_on(node)), number) for node, number in workers],
                 "ledgers": str(self._ledgers), "kinds": self._kinds, "audit": audit,
                 "rest_seconds": self._rest_seconds}
        return ["env", f"PYTHONPATH={LIBRARY}", sys.executable, "-BPSm", "workload",
                json.dumps(order)]

    @staticmethod
    def _stop(workers: list[Worker]) -> None:
        for worker in workers:
            worker.ask_to_stop()
        for worker in workers:
            worker.await_end()

    def _abandon(self) -> None:
        # With no wait: a process stuck in a FUSE request ends only when the testbed goes down.
        for worker in self._workers:
            worker.process.kill()
            worker.ask_to_stop()
        shutil.rmtree(self._ledgers, ignore_errors=True)
