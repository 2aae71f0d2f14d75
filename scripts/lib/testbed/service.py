"""What the nodes and the target have in common: a host that runs one daemon."""

import signal
from pathlib import Path

from .commands import Command, TestbedError
from .network import Host
from .options import Options
from .processes import Process, log_tail
from .record import Record


class Service(Host):
    def __init__(self, record: Record, name: str, number: int, options: Options, log: Path) -> None:
        super().__init__(record.runtime, name, number, options)
        self.log = log
        self._record = record
        self._options = options

    @property
    def process(self) -> Process | None:
        return self._record.process(self.name)

    @property
    def running(self) -> bool:
        process = self.process
        return process is not None and process.running

    def send(self, number: signal.Signals) -> None:
        if process := self.process:
            process.send(number)

    def kill(self) -> None:
        self.send(signal.SIGKILL)
        self.await_end()

    def await_end(self) -> int | None:
        """Returns the exit status, if this program started the daemon."""
        process = self.process
        if process is None:
            return None
        process.await_end(self.name)
        self._record.set_process(self.name, None)
        return process.exit_status

    def require_running(self) -> None:
        if not self.running:
            raise TestbedError(f"{self.name} is not running. {log_tail(self.log)}")

    def _spawn(self, command: Command) -> None:
        if not self.namespace.exists():
            raise TestbedError(f"the testbed in {self._record.folder} is down: run 'testbed up'")
        # One that was sent SIGKILL a moment ago may still be on its way out.
        if (process := self.process) and not process.wait(2):
            raise TestbedError(f"{self.name} is running already: stop or kill it first")
        self._record.set_process(self.name, Process.spawn(self.command(command), self.log))
