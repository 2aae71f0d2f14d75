"""The ways to put a job on a disk, and QEMU's servers for the peer's side."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from testbed import KIB, MIB, Lun, Node, Testbed, TestbedError, run, wait_until
from testbed.node import program
from testbed.processes import Process, log_tail
from testbed.target import TARGET_NAME

from .fio import Job, Outcome, run_fio
from .model import Sample, Settings

FILL = Job("write", MIB, 8)
JOBS = {
    "4 KiB random read, depth 1": Job("randread", 4 * KIB, 1),
    "4 KiB random read, depth 32": Job("randread", 4 * KIB, 32),
    "4 KiB random write, depth 32": Job("randwrite", 4 * KIB, 32),
    "1 MiB read, depth 8": Job("read", MIB, 8),
    "1 MiB write, depth 8": FILL,
}
Json = dict[str, Any]
# Takes the job, the size of the disk and the seconds.
Load = Callable[[Job, int, float], Outcome]


def unit_of(job: Job) -> str:
    return "MiB/s" if job.block_bytes == MIB else "IOPS"


def fio_on(file: Path | str) -> Load:
    return lambda job, size_bytes, seconds: run_fio(job, file, size_bytes, seconds)


def run_vhost(socket: Path, job: Job, size_bytes: int, seconds: float) -> Outcome:
    numbers = map(str, (job.block_bytes, job.depth, size_bytes, seconds))
    found = json.loads(run([program("vhost_load"), socket, job.pattern, *numbers],
                           seconds=60 + seconds).stdout)
    moved_bytes = found["requests"] * job.block_bytes
    return Outcome(moved_bytes, moved_bytes / found["seconds"], found["p99_us"],
                   found["longest_us"])


def vhost_on(socket: Path) -> Load:
    return partial(run_vhost, socket)


@dataclass(frozen=True)
class Disk:
    """A run fails unless all its bytes have crossed one of the host's links."""

    host: Node
    load: Load
    server: Process | None = None

    def measure(self, job: Job, settings: Settings) -> Sample:
        bytes_before, cpu_before = self._link_bytes(job), self._cpu_seconds()
        outcome = self.load(job, settings.file_bytes, settings.seconds)
        if self._link_bytes(job) - bytes_before < outcome.moved_bytes:
            raise TestbedError(f"a cache served some of the I/O of {self.host.name}, so the "
                               "figure would mean nothing")
        cpu_us = 1e6 * (self._cpu_seconds() - cpu_before) * job.block_bytes / outcome.moved_bytes
        return Sample(outcome.bytes_per_second / job.block_bytes, outcome.p99_us,
                      cpu_us if self.server else None)

    def _cpu_seconds(self) -> float:
        return self.server.cpu_seconds if self.server else 0

    def _link_bytes(self, job: Job) -> int:
        return sum(link.received_bytes if job.direction == "read" else link.sent_bytes
                   for link in self.host.traffic().values())


def qemu_lun(bed: Testbed, lun: Lun) -> Json:
    return {"driver": "iscsi", "transport": "tcp", "cache": {"direct": True},
            "portal": bed.target.portals[0], "target": TARGET_NAME, "lun": lun.number}


def serve_with_qemu(host: Node, disk: Json, kind: str = "fuse") -> Process:
    """At export, nbd.sock or vhost.sock in the host's folder, until the testbed goes down."""
    file, log = host.folder / "export", host.folder / "qemu-storage-daemon.log"
    started, socket = host.folder / f"{kind}.pid", host.nbd_socket.with_name("vhost.sock")
    export: Json = {"type": kind, "id": "export", "node-name": "disk", "writable": True}
    command = ["qemu-storage-daemon", "--blockdev", json.dumps(disk | {"node-name": "disk"}),
               "--pidfile", str(started)]
    if kind == "fuse":
        file.touch()
        export["mountpoint"] = str(file)
    elif kind == "nbd":
        command += ["--nbd-server", f"addr.type=unix,addr.path={host.nbd_socket}"]
    else:
        export["addr"] = {"type": "unix", "path": str(socket)}
    daemon = Process.spawn(host.command([*command, "--export", json.dumps(export)]), log)
    wait_until("QEMU's export", lambda: started.exists() or not daemon.running)
    if not daemon.running:
        raise TestbedError(f"qemu-storage-daemon ended. {log_tail(log)}")
    return daemon


class BareLun:
    """qemu-img bench, which counts requests instead of seconds, and strides instead of drawing."""

    STRIDE_BLOCKS = 100_003

    def __init__(self, host: Node, disk: Json) -> None:
        self._host, self._disk = host, disk
        self._rates: dict[Job, float] = {}

    def __call__(self, job: Job, size_bytes: int, seconds: float) -> Outcome:
        if job not in self._rates:
            self._rates[job] = 200 / self._time(job, size_bytes, 200)
        count = round(self._rates[job] * seconds) + 1
        self._rates[job] = count / self._time(job, size_bytes, count)
        return Outcome(count * job.block_bytes, self._rates[job] * job.block_bytes)

    def _time(self, job: Job, size_bytes: int, count: int) -> float:
        step = job.block_bytes * (self.STRIDE_BLOCKS if job.pattern.startswith("rand") else 1)
        image = "json:" + json.dumps({"driver": "raw", "size": size_bytes, "file": self._disk})
        writing = ["-w", "--pattern=165"] if job.direction == "write" else []
        output = run(self._host.command([
            "qemu-img", "bench", "-t", "none", "-c", str(count), "-d", str(job.depth),
            "-s", str(job.block_bytes), "-S", str(step), *writing, image]), seconds=300).stdout
        return max(float(re.findall(r"completed in ([\d.]+) seconds", output)[0]), 0.001)
