"""File I/O on a node that is not the owner, beside QEMU's FUSE export of a bare LUN.

Both turn FUSE requests into iSCSI commands with libiscsi, in user space. The peer has no file
system and shares its LUN with nobody, so the ratio is the price of those two.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from testbed import KIB, MIB, Lun, Node, Options, Testbed, TestbedError, wait_until
from testbed.mounts import mounts_under
from testbed.processes import Process, log_tail
from testbed.target import TARGET_NAME

from .fio import Job, run_fio
from .model import Row, Settings, Suite

FILL = Job("write", MIB, 8)
# Each row's job, and the least ratio that it should reach.
JOBS = {
    "4 KiB random read, depth 1": (Job("randread", 4 * KIB, 1), None),
    "4 KiB random read, depth 32": (Job("randread", 4 * KIB, 32), 0.8),
    "4 KiB random write, depth 32": (Job("randwrite", 4 * KIB, 32), 0.8),
    "1 MiB sequential read, depth 8": (Job("read", MIB, 8), None),
    "1 MiB sequential write, depth 8": (Job("write", MIB, 8), None),
}


@dataclass(frozen=True)
class Side:
    host: Node
    file: Path

    def measure(self, job: Job, unit_bytes: int, settings: Settings) -> float:
        before = self._storage_bytes(job)
        outcome = run_fio(job, self.file, settings.file_bytes, settings.seconds)
        if self._storage_bytes(job) - before < outcome.moved_bytes:
            raise TestbedError(f"a cache served some of the I/O to {self.file}, so the figure "
                               "would mean nothing")
        return outcome.bytes_per_second / unit_bytes

    def _storage_bytes(self, job: Job) -> int:
        traffic = self.host.traffic()["storage1"]
        return traffic.received_bytes if job.direction == "read" else traffic.sent_bytes


def export_with_qemu(bed: Testbed, host: Node, lun: Lun) -> Path:
    """The export lasts until the testbed goes down."""
    file, log = host.folder / "export", host.folder / "qemu-storage-daemon.log"
    file.touch()
    disk = {"driver": "iscsi", "node-name": "lun", "transport": "tcp", "cache": {"direct": True},
            "portal": bed.target.portals[0], "target": TARGET_NAME, "lun": lun.number}
    export = {"type": "fuse", "id": "export", "node-name": "lun", "mountpoint": str(file),
              "writable": True}
    daemon = Process.spawn(host.command(["qemu-storage-daemon", "--blockdev", json.dumps(disk),
                                         "--export", json.dumps(export)]), log)
    wait_until("QEMU's export", lambda: bool(mounts_under(file)) or not daemon.running)
    if not daemon.running:
        raise TestbedError(f"qemu-storage-daemon ended. {log_tail(log)}")
    return file


def run(folder: Path, settings: Settings, names: list[str]) -> Iterator[Row]:
    # tgt stalls after each ping, which Covol works around and the peer does not.
    options = Options(spare_nodes=1, spare_luns=1, pings=False,
                      size_bytes=2 * settings.file_bytes + 128 * MIB)
    with Testbed.running(folder, options) as bed:
        owner = bed.owner("Volume1")
        node = next(node for node in bed.nodes if node is not owner)
        covol = Side(node, node.mount_root / "Volume1" / "disk.raw")
        outsider = bed.spare_nodes[0]
        peer = Side(outsider, export_with_qemu(bed, outsider, bed.target.luns[1]))
        # Reading a hole would cost neither side a transfer.
        for side in (covol, peer):
            run_fio(FILL, side.file, settings.file_bytes)
        for name in names:
            job, least_ratio = JOBS[name]
            large = job.block_bytes >= MIB
            unit, unit_bytes = ("MiB/s", MIB) if large else ("IOPS", job.block_bytes)
            yield Row(name, unit, least_ratio=least_ratio).measure(
                settings.rounds, partial(covol.measure, job, unit_bytes, settings),
                partial(peer.measure, job, unit_bytes, settings))
        if bed.owner("Volume1") is node:
            raise TestbedError(f"{node.name} became the owner while it was measured")


SUITE = Suite(list(JOBS), "qemu-storage-daemon's FUSE export of a bare LUN", run, "io")
