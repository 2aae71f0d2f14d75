"""The processes that touch the volume. Their one argument is an order from the driver, in JSON."""

import contextlib
import json
import sys
import threading
import time
from pathlib import Path

from .jobs import JOBS, Job
from .ledger import Failure
from .sectors import WrongAnswer


def run_job(job: Job, rest_seconds: float, stopping: threading.Event) -> None:
    try:
        began = time.monotonic()
        job.set_up()
        job.ledger.record(began, time.monotonic())
        number = 0
        while not stopping.wait(rest_seconds):
            began = time.monotonic()
            job.step(number)
            job.ledger.record(began, time.monotonic())
            number += 1
        job.close()
    except Exception as error:
        code = error.errno if isinstance(error, OSError) else None
        job.ledger.record_failure(Failure(job.name, code, f"step {job.ledger.steps}: {error!r}"))
        with contextlib.suppress(OSError):
            job.close()


def work(jobs: list[Job], rest_seconds: float) -> int:
    """Until its standard input is closed, so it never outlives the driver."""
    stopping = threading.Event()
    for job in jobs:
        threading.Thread(target=run_job, args=(job, rest_seconds, stopping)).start()
    sys.stdin.read()
    stopping.set()
    return 0


def audit(jobs: list[Job]) -> int:
    status = 0
    for job in jobs:
        try:
            if job.ledger.steps >= 0:
                job.audit(job.ledger.steps)
                job.close()
        except (WrongAnswer, OSError) as error:
            print(f"{job.name}: {error}", file=sys.stderr)
            status = 1
    return status


def main() -> int:
    order = json.loads(sys.argv[1])
    jobs = [JOBS[kind](Path(folder), Path(order["ledgers"]), worker)
            for folder, worker in order["workers"] for kind in order["kinds"]]
    return audit(jobs) if order["audit"] else work(jobs, order["rest_seconds"])


if __name__ == "__main__":
    sys.exit(main())
