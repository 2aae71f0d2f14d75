"""Background processes that outlive their starter, and are never mistaken for others."""

import contextlib
import os
import select
import signal
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .commands import PATIENCE_SECONDS, Command, TestbedError

# Those that this very program started, which it must reap.
_children: dict["Process", subprocess.Popen[bytes]] = {}


def _status_fields(pid: int) -> list[str]:
    """The fields of /proc/PID/stat from the third on; none if there is no such process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text(errors="replace").rpartition(")")[2].split()
    except (FileNotFoundError, ProcessLookupError):
        return []


@dataclass(frozen=True)
class Process:
    pid: int
    birth: str  # The boot, and the moment in it: tells it from a later process with the same pid.

    @staticmethod
    def find(pid: int) -> "Process | None":
        fields = _status_fields(pid)
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return Process(pid, f"{boot}/{fields[19]}") if fields else None

    @staticmethod
    def spawn(command: Command, log: Path) -> "Process":
        """Starts it with no tie to the caller's terminal, pipes or folder."""
        with log.open("ab") as output:
            child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output,
                                     stderr=output, cwd="/", start_new_session=True)
        process = Process.find(child.pid)
        assert process is not None, "a child stays in /proc until it is reaped"
        _children[process] = child
        return process

    @property
    def running(self) -> bool:
        return not self.wait(0)

    @property
    def name(self) -> str:
        """Empty once it is gone."""
        try:
            return Path(f"/proc/{self.pid}/comm").read_text(errors="replace").strip()
        except (FileNotFoundError, ProcessLookupError):
            return ""

    @property
    def frozen(self) -> bool:
        return self.running and _status_fields(self.pid)[:1] == ["T"]

    @property
    def cpu_seconds(self) -> float:
        """Of all its threads, in the kernel too."""
        return sum(map(int, _status_fields(self.pid)[11:13])) / os.sysconf("SC_CLK_TCK")

    def memory_bytes(self, field: str = "VmRSS") -> int:
        """A line of /proc/PID/status."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return 1024 * int(status.partition(f"{field}:")[2].split()[0])

    @property
    def exit_status(self) -> int | None:
        """Known only to the program that started it, once it has ended."""
        return _children[self].poll() if self in _children else None

    def send(self, number: signal.Signals) -> None:
        with self._descriptor() as descriptor, contextlib.suppress(ProcessLookupError):
            if descriptor is not None:
                signal.pidfd_send_signal(descriptor, number)

    def wait(self, seconds: float) -> bool:
        """Whether it has ended, all its threads too, by then."""
        with self._descriptor() as descriptor:
            if descriptor is not None:
                ended = select.poll()
                ended.register(descriptor, select.POLLIN)
                if not ended.poll(max(seconds, 0) * 1000):
                    return False
        if self in _children:
            _children[self].wait()
        return True

    def ask_to_stop(self) -> None:
        self.send(signal.SIGTERM)
        self.send(signal.SIGCONT)

    def await_end(self, name: str) -> None:
        if not self.wait(PATIENCE_SECONDS):
            raise TestbedError(f"{name} (pid {self.pid}) did not end in {PATIENCE_SECONDS:g} s")

    @contextlib.contextmanager
    def _descriptor(self) -> Iterator[int | None]:
        """A pidfd, which cannot come to mean another process; none if this one is gone."""
        try:
            descriptor = os.pidfd_open(self.pid)
        except OSError:
            if Process.find(self.pid) == self:
                raise
            yield None
            return
        try:
            yield descriptor if Process.find(self.pid) == self else None
        finally:
            os.close(descriptor)


def processes_in(namespaces: list[Path]) -> list[Process]:
    """Every process in one of those network namespaces, except the caller."""
    wanted = {(status.st_dev, status.st_ino) for status in map(os.stat, namespaces)}
    found = []
    for entry in os.listdir("/proc"):
        if not entry.isdigit() or int(entry) == os.getpid():
            continue
        process = Process.find(int(entry))
        with contextlib.suppress(OSError):
            status = os.stat(f"/proc/{entry}/ns/net")
            if process and (status.st_dev, status.st_ino) in wanted:
                found.append(process)
    return found


def log_tail(log: Path, lines: int = 15) -> str:
    """The end of a log, to follow a message."""
    text = log.read_text(errors="replace") if log.exists() else ""
    return "\n  ".join([f"The end of {log}:", *text.splitlines()[-lines:]])
