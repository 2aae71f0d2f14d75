"""One run of fio, with direct asynchronous I/O."""

import json
from dataclasses import dataclass
from pathlib import Path

from testbed import KIB, TestbedError, run


@dataclass(frozen=True)
class Job:
    pattern: str  # fio's rw: read, write, randread or randwrite, perhaps with a stride.
    block_bytes: int
    depth: int

    @property
    def direction(self) -> str:
        return self.pattern.removeprefix("rand").partition(":")[0]


@dataclass(frozen=True)
class Outcome:
    moved_bytes: int
    bytes_per_second: float
    p99_us: float | None = None
    longest_us: float | None = None


def run_fio(job: Job, file: Path | str, size_bytes: int, seconds: float | None = None,
            io_bytes: int | None = None) -> Outcome:
    """Works for that long; or else visits each block once, or as many as make `io_bytes`.

    A string in place of the file is an NBD URI.
    """
    place = (["--ioengine=nbd", f"--uri={file}"] if isinstance(file, str) else
             ["--ioengine=libaio", "--direct=1", "--filename=" + str(file).replace(":", "\\:")])
    timing = (["--time_based", f"--runtime={round(seconds * 1000)}ms", "--norandommap"]
              if seconds else [f"--io_size={io_bytes or size_bytes}"])
    output = run(
        ["fio", "--name=bench", "--output-format=json", *place,
         f"--size={size_bytes}", f"--rw={job.pattern}", f"--bs={job.block_bytes}",
         f"--iodepth={job.depth}", "--fallocate=none",
         "--randrepeat=0", "--end_fsync=1", *timing],
        seconds=300 + (seconds or 0),
    ).stdout
    figures = json.loads(output[output.index("{"):])["jobs"][0][job.direction]
    return Outcome(figures["io_bytes"], figures["bw_bytes"],
                   figures["clat_ns"]["percentile"]["99.000000"] / 1000,
                   figures["lat_ns"]["max"] / 1000)


def write_every_second_block(file: Path, extents: int) -> None:
    block_bytes = 4 * KIB
    size_bytes = 2 * block_bytes * extents
    with file.open("wb") as sparse:
        sparse.truncate(size_bytes)
    run_fio(Job(f"write:{block_bytes}", block_bytes, 32), file, size_bytes,
            io_bytes=size_bytes // 2)
    if file.stat().st_blocks * 512 != size_bytes // 2:
        raise TestbedError(f"fio has not written every second block of {file}")
