"""The array, which serves sparse files; and tgt as one."""

import errno
import os
import re
import secrets
import signal
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from .commands import TestbedError, run, wait_until
from .network import TARGET_NUMBER
from .options import Options
from .record import Json, Record
from .service import Service

PORT = 3260
TARGET_NAME = "iqn.2026-01.test.covol:array"
INITIATOR_PREFIX = "iqn.2026-01.test.covol:"  # Then the node's name.
CHAP_USER = "covol"
TARGET_CHAP_USER = "array1"
# tgtd allocates a buffer for each command. Otherwise, whether it gets fresh pages each time, and so
# runs at half its speed, depends on what it has done before.
MALLOC_TUNING = ("GLIBC_TUNABLES=glibc.malloc.mmap_threshold=0x2000000:"
                 "glibc.malloc.trim_threshold=0x8000000")
# tgt's defaults cut a large write into 8 KiB pieces, and ask for each of them.
TUNING = {
    "MaxRecvDataSegmentLength": "262144",
    "MaxXmitDataSegmentLength": "262144",
    "FirstBurstLength": "262144",
    "InitialR2T": "No",
}
# Without pings, a dead node with unread replies stalls every LUN RESET.
PINGS = {"nop_interval": "1", "nop_count": "2"}


@dataclass(frozen=True)
class Lun:
    number: int
    id: str
    url: str
    file: Path
    volume: str | None

    @staticmethod
    def from_json(entry: Json) -> "Lun":
        return Lun(entry["number"], entry["id"], entry["url"], Path(entry["file"]), entry["volume"])


def lun_file(folder: Path, number: int) -> Path:
    return folder / f"lun{number}.img"


class Target(Service, ABC):
    def __init__(self, record: Record, options: Options) -> None:
        super().__init__(record, "target", TARGET_NUMBER, options, record.folder / "target.log")
        self.portals = [f"{address}:{PORT}" for address in self.addresses("storage")]
        self.chap_secret_file = record.folder / "chap.secret"
        self.target_chap_secret_file = record.folder / "target-chap.secret"

    @property
    def luns(self) -> list[Lun]:
        return [Lun.from_json(entry) for entry in self._record.read()["luns"]]

    @property
    def secret_files(self) -> list[Path]:
        count = {"none": 0, "one-way": 1, "mutual": 2}[self._options.chap]
        return [self.chap_secret_file, self.target_chap_secret_file][:count]

    def create_secrets(self) -> None:
        for file in self.secret_files:
            file.touch(0o600)
            file.write_text(secrets.token_hex(8) + "\n")

    def add_lun(self, size_bytes: int, volume: str | None = None) -> Lun:
        """A blank LUN, whose identity no other testbed shares."""
        with self._record.editing() as contents:
            number = len(contents["luns"]) + 1
            lun_id, file = self._new_lun_id(number), lun_file(self._record.folder, number)
            _create_sparse_file(file, size_bytes)
            lun = Lun(number, lun_id,
                      f"iscsi://{self.portals[0]}/{TARGET_NAME}/{number}", file, volume)
            contents["luns"].append(vars(lun))
        return lun

    @abstractmethod
    def start(self) -> None:
        """Returns when it serves its LUNs."""

    @abstractmethod
    def _new_lun_id(self, number: int) -> str:
        """One that this kind of target can be made to report."""


class Tgt(Target):
    def __init__(self, record: Record, options: Options) -> None:
        super().__init__(record, options)
        self._environment = ["env", f"TGT_IPC_SOCKET={record.runtime}/tgt"]

    def add_lun(self, size_bytes: int, volume: str | None = None) -> Lun:
        lun = super().add_lun(size_bytes, volume)
        if self.running:
            self._attach(lun)
        return lun

    def grow_lun(self, lun: Lun, size_bytes: int) -> None:
        """Sessions and reservations stay. tgt reads a file's size only as it opens the file."""
        os.truncate(lun.file, size_bytes)
        self._admin("logicalunit", "update", "--tid=1", f"--lun={lun.number}",
                    f"--params=online=0,path={self._record.runtime / lun.file.name}")

    def copy_lun(self, lun: Lun) -> Lun:
        """As an array's snapshot: what the LUN holds at one instant, under another id."""
        copy = super().add_lun(lun.file.stat().st_size)
        self.send(signal.SIGSTOP)
        try:
            run(["cp", "--sparse=always", lun.file, copy.file])
        finally:
            self.send(signal.SIGCONT)
        self._attach(copy)
        return copy

    def start(self) -> None:
        portals = ",".join(f"portal={portal}" for portal in self.portals)
        self._spawn([*self._environment, MALLOC_TUNING, "tgtd", "--foreground", "--iscsi", portals])
        wait_until("tgtd to answer", self._answers)
        self._admin("target", "new", "--tid=1", f"--targetname={TARGET_NAME}")
        for name, value in (TUNING | PINGS if self._options.pings else TUNING).items():
            self.tune(name, value)
        for lun in self.luns:
            self._attach(lun)
        for user, file in zip([CHAP_USER, TARGET_CHAP_USER], self.secret_files):
            self._add_account(user, file)
        # Last, so that no initiator sees a target half made.
        self._admin("target", "bind", "--tid=1", "--initiator-address=ALL")

    def tune(self, name: str, value: str) -> None:
        """For sessions that begin from now on, until the target ends."""
        self._admin("target", "update", "--tid=1", f"--name={name}", f"--value={value}")

    def commands_served(self) -> tuple[int, int]:
        """How many reads and how many writes the present sessions have sent."""
        table = run([*self._environment, "tgtadm", "--lld=iscsi", "--mode=target", "--op=stat",
                     "--tid=1"]).stdout
        # Target, LUN, session; then bytes and commands: reads begun, done, writes begun, done.
        rows = [row for row in map(str.split, table.splitlines()) if row and row[0].isdigit()]
        return sum(int(row[4]) for row in rows), sum(int(row[8]) for row in rows)

    def sessions(self) -> dict[int, str]:
        """The initiator's address, by the number of each session."""
        listing = self._admin("conn", "show", "--tid=1")
        found = re.findall(r"Session: (\d+).*?IP Address: (\S+)", listing, re.DOTALL)
        return {int(number): address for number, address in found}

    def drop_session(self, number: int) -> None:
        """Closes its TCP connection, whatever is in flight, unless it has ended already."""
        try:
            self._admin("conn", "delete", "--tid=1", f"--sid={number}", "--cid=0")
        except TestbedError:
            if number in self.sessions():
                raise

    def _new_lun_id(self, number: int) -> str:
        return "naa.60000000" + secrets.token_hex(12)

    def _answers(self) -> bool:
        self.require_running()
        show = [*self._environment, "tgtadm", "--mode=system", "--op=show"]
        return run(show, check=False).returncode == 0

    def _attach(self, lun: Lun) -> None:
        unit = ["--tid=1", f"--lun={lun.number}"]
        # tgtadm joins its options with commas, and would split a path that has one.
        alias = self._record.runtime / lun.file.name
        alias.unlink(missing_ok=True)
        alias.symlink_to(lun.file)
        self._admin("logicalunit", "new", *unit, f"--backing-store={alias}",
                    f"--blocksize={self._options.sector_bytes}")
        # tgt makes the NAA identifier from the hexadecimal digits of scsi_id.
        digits = lun.id[-24:]
        self._admin("logicalunit", "update", *unit,
                    f"--params=scsi_id={digits},scsi_sn={digits},thin_provisioning=1")

    def _add_account(self, user: str, secret_file: Path) -> None:
        account = [f"--user={user}"]
        self._admin("account", "new", *account, f"--password={secret_file.read_text().strip()}")
        if user == TARGET_CHAP_USER:
            account.append("--outgoing")
        self._admin("account", "bind", "--tid=1", *account)
        self._admin("account", "bind", *account)  # For discovery.

    def _admin(self, mode: str, operation: str, *arguments: str) -> str:
        return run([*self._environment, "tgtadm", "--lld=iscsi", f"--mode={mode}",
                    f"--op={operation}", *arguments]).stdout


def _create_sparse_file(file: Path, size_bytes: int) -> None:
    with file.open("xb") as image:
        try:
            image.truncate(size_bytes)
        except OSError as error:
            file.unlink()
            if error.errno not in (errno.EFBIG, errno.EINVAL):
                raise
            raise TestbedError(f"the file system of {file.parent} cannot hold a file of that "
                               "--size: choose a folder on tmpfs, such as /dev/shm") from None
