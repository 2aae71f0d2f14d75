"""The kinds of work. Each is a series of steps that depend on nothing but their numbers.

A step is durable when it returns, and a job ends at its first failure. So after `steps` of them
the volume must hold exactly those, and perhaps some of the next.
"""

import os
from abc import ABC, abstractmethod
from pathlib import Path

from .ledger import Ledger
from .sectors import SECTOR_BYTES, ZEROS, WrongAnswer, expect, sector, stamped

BLOCK_BYTES = 4096


class Job(ABC):
    kind: str

    def __init__(self, folder: Path, ledgers: Path, worker: int) -> None:
        self.name = f"{worker}.{self.kind}"
        self.ledger = Ledger(ledgers, worker, self.kind)
        self._ledgers = ledgers
        self._worker = worker
        self._path = folder / self.name
        self._file = -1

    @abstractmethod
    def set_up(self) -> None:
        ...

    @abstractmethod
    def step(self, number: int) -> None:
        ...

    @abstractmethod
    def audit(self, steps: int) -> None:
        """From any node, once the job has ended."""

    def close(self) -> None:
        file, self._file = self._file, -1
        if file >= 0:
            os.close(file)

    def _create(self, flags: int) -> None:
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL | flags, 0o644)

    def _write(self, data: bytes, offset: int) -> None:
        if (written := os.pwrite(self._file, data, offset)) != len(data):
            raise WrongAnswer(f"wrote {written} bytes of {len(data)} at offset {offset}")
        os.fdatasync(self._file)

    def _read(self, size_bytes: int, offset: int) -> bytes:
        if self._file < 0:
            self._file = os.open(self._path, os.O_RDONLY)
        return os.pread(self._file, size_bytes, offset)


class Overwrites(Job):
    """O_DIRECT, round and round a file that is written already. It needs no owner."""

    kind = "overwrites"
    PIECES = 8
    PIECE_BYTES = 8 * BLOCK_BYTES

    def set_up(self) -> None:
        self._create(os.O_DIRECT)
        self._write(b"".join(self._piece(step) for step in range(-self.PIECES, 0)), 0)
        os.fsync(self._file)

    def step(self, number: int) -> None:
        offset = self._offset(number)
        found = os.pread(self._file, self.PIECE_BYTES, offset)
        expect(found, offset, self._piece(number - self.PIECES))
        self._write(self._piece(number), offset)

    def audit(self, steps: int) -> None:
        for step in range(steps - self.PIECES, steps):
            unfinished = [self._piece(steps)] if step + self.PIECES == steps else []
            offset = self._offset(step)
            expect(self._read(self.PIECE_BYTES, offset), offset, self._piece(step), *unfinished)

    def _offset(self, step: int) -> int:
        return step % self.PIECES * self.PIECE_BYTES

    def _piece(self, step: int) -> bytes:
        return stamped(self.name, self._offset(step), self.PIECE_BYTES, step)


class Holes(Job):
    """O_DIRECT first writes to a sparse file, scattered, with every other block left a hole."""

    kind = "holes"
    FILE_BYTES = 1 << 36
    STEPS_PER_WINDOW = 128

    def set_up(self) -> None:
        self._create(os.O_DIRECT)
        os.ftruncate(self._file, self.FILE_BYTES)
        os.fsync(self._file)

    def step(self, number: int) -> None:
        offset = self._offset(number)
        expect(os.pread(self._file, BLOCK_BYTES, offset), offset, bytes(BLOCK_BYTES))
        self._write(self._block(number), offset)
        expect(os.pread(self._file, BLOCK_BYTES, offset), offset, self._block(number))

    def audit(self, steps: int) -> None:
        hole = bytes(BLOCK_BYTES)
        for step in range(steps + self.STEPS_PER_WINDOW):
            written = [self._block(step) + hole] if step <= steps else []
            unwritten = [hole + hole] if step >= steps else []
            offset = self._offset(step)
            expect(self._read(2 * BLOCK_BYTES, offset), offset, *written, *unwritten)

    def _offset(self, step: int) -> int:
        within = step % self.STEPS_PER_WINDOW
        return (step - within + within * 37 % self.STEPS_PER_WINDOW) * 2 * BLOCK_BYTES

    def _block(self, step: int) -> bytes:
        return stamped(self.name, self._offset(step), BLOCK_BYTES, step)


class Appends(Job):
    """Records that share their sectors with their neighbours."""

    kind = "appends"
    RECORD_BYTES = 1300

    def set_up(self) -> None:
        self._create(os.O_APPEND)

    def step(self, number: int) -> None:
        offset = number * self.RECORD_BYTES
        self._write(self._record(number), 0)  # O_APPEND overrides the offset.
        expect(os.pread(self._file, 2 * self.RECORD_BYTES, offset), offset, self._record(number))

    def audit(self, steps: int) -> None:
        found = self._path.read_bytes()
        records = b"".join(self._record(step) for step in range(steps + 1))
        expect(found, 0, records[:max(len(found), steps * self.RECORD_BYTES)])

    def _record(self, step: int) -> bytes:
        return stamped(self.name, step * self.RECORD_BYTES, self.RECORD_BYTES, step)


class Handovers(Job):
    """All workers share one cached file. Each writes its own sector and reads the others'."""

    kind = "handovers"

    def __init__(self, folder: Path, ledgers: Path, worker: int) -> None:
        super().__init__(folder, ledgers, worker)
        self._path = folder / self.kind

    def set_up(self) -> None:
        self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o644)

    def step(self, number: int) -> None:
        offset = self._worker * SECTOR_BYTES
        self._write(sector(self.name, offset, number), offset)
        workers = range(os.fstat(self._file).st_size // SECTOR_BYTES)
        ledgers = [Ledger(self._ledgers, worker, self.kind) for worker in workers]
        before = [ledger.steps for ledger in ledgers]
        before[self._worker] = number + 1
        found = self._read_start(len(workers) * SECTOR_BYTES)
        for worker, ledger in enumerate(ledgers):
            self._expect(found, worker, range(before[worker] - 1, ledger.steps + 1))

    def audit(self, steps: int) -> None:
        self._expect(self._path.read_bytes(), self._worker, range(steps - 1, steps + 1))

    def _read_start(self, size_bytes: int) -> bytes:
        """A cached read that fails part of the way is short. Only the next one gives the error."""
        found = b""
        while len(found) < size_bytes:
            if not (more := os.pread(self._file, size_bytes - len(found), len(found))):
                raise WrongAnswer(f"the file ends at {len(found)}, but had {size_bytes} bytes")
            found += more
        return found

    def _expect(self, contents: bytes, worker: int, steps: range) -> None:
        offset = worker * SECTOR_BYTES
        allowed = [sector(f"{worker}.{self.kind}", offset, step) if step >= 0 else ZEROS
                   for step in steps]
        expect(contents[offset:offset + SECTOR_BYTES] or ZEROS, offset, *allowed)


class Names(Job):
    """Create, link, rename and unlink, each of which fails if it is carried out twice."""

    kind = "names"
    # A file's names after each of its steps.
    STAGES = [("new",), ("new", "link"), ("kept", "link"), ("kept",)]

    def set_up(self) -> None:
        self._path.mkdir()

    def step(self, number: int) -> None:
        file, stage = divmod(number, len(self.STAGES))
        paths = {name: self._path / f"{file}.{name}" for name in ("new", "link", "kept")}
        if stage == 0:
            paths["new"].touch(exist_ok=False)
        elif stage == 1:
            os.link(paths["new"], paths["link"])
        elif stage == 2:
            paths["new"].rename(paths["kept"])
        else:
            paths["link"].unlink()
        found = {path.name: links for path in paths.values() if (links := _links_of(path))}
        if found != self._names_of(file, number + 1):
            raise WrongAnswer(f"step {number} left these names and link counts: {found}")

    def audit(self, steps: int) -> None:
        found = {(path.name, _links_of(path)) for path in self._path.iterdir()}
        if found not in (self._names_after(steps), self._names_after(steps + 1)):
            raise WrongAnswer(f"after {steps} steps, these names and link counts are missing or "
                              f"too many: {sorted(found ^ self._names_after(steps))}")

    def _names_of(self, file: int, steps: int) -> dict[str, int]:
        done = min(steps - file * len(self.STAGES), len(self.STAGES))
        names = self.STAGES[done - 1] if done > 0 else ()
        return {f"{file}.{name}": len(names) for name in names}

    def _names_after(self, steps: int) -> set[tuple[str, int]]:
        files = range(steps // len(self.STAGES) + 1)
        return {entry for file in files for entry in self._names_of(file, steps).items()}


def _links_of(path: Path) -> int:
    try:
        return path.stat().st_nlink
    except FileNotFoundError:
        return 0


_ALL: list[type[Job]] = [Overwrites, Holes, Appends, Handovers, Names]
JOBS = {job.kind: job for job in _ALL}
