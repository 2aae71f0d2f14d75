"""What a job has done, kept outside the volume. The job writes it, and anybody reads it."""

import json
import struct
from dataclasses import dataclass
from pathlib import Path

_TIMES = struct.Struct("dd")


@dataclass(frozen=True)
class Failure:
    job: str
    errno: int | None  # None if no call failed, but one gave a wrong answer.
    message: str

    def __str__(self) -> str:
        return f"{self.job}: {self.message}"


class Ledger:
    def __init__(self, folder: Path, worker: int, kind: str) -> None:
        self._times = folder / f"{worker}.{kind}"
        self._failure = folder / f"{worker}.{kind}.failure"

    def record(self, began: float, ended: float) -> None:
        """The set-up, and then each step, once it is durable. Times are the monotonic clock's."""
        with self._times.open("ab", buffering=0) as file:
            file.write(_TIMES.pack(began, ended))

    def record_failure(self, failure: Failure) -> None:
        draft = self._failure.with_suffix(".draft")
        draft.write_text(json.dumps(vars(failure)))
        draft.replace(self._failure)

    @property
    def steps(self) -> int:
        """How many are done; -1 until the set-up is."""
        return (self._times.stat().st_size // _TIMES.size if self._times.exists() else 0) - 1

    @property
    def failure(self) -> Failure | None:
        return Failure(**json.loads(self._failure.read_text())) if self._failure.exists() else None

    def longest_pause(self, since: float) -> float:
        """The longest that a finished step has taken, not counting time before `since`."""
        steps = self.steps
        if steps <= 0:
            return 0.0
        records = self._times.read_bytes()[_TIMES.size:(steps + 1) * _TIMES.size]
        return max(0.0, *(float(ended - max(began, since))
                          for began, ended in _TIMES.iter_unpack(records)))
