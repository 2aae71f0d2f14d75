"""A host that runs covold, driven as an administrator would drive it."""

import json
import os
import signal
import socket
import subprocess
from pathlib import Path

from .commands import Command, TestbedError, run, wait_until
from .mounts import mounts_under
from .options import Options
from .processes import log_tail, processes_in
from .record import Json, Record
from .service import Service
from .target import CHAP_USER, INITIATOR_PREFIX, TARGET_CHAP_USER, Target

PORT = 7440
NBD_PORT = 10809
METRICS_PORT = 7441
MAX_SOCKET_PATH_BYTES = 107
ROOT = Path(__file__).resolve().parents[3]


def program(name: str) -> Path:
    return Path(os.environ.get("COVOL_BIN_DIR") or ROOT / "build" / "bin").resolve() / name


class Node(Service):
    def __init__(self, record: Record, number: int, options: Options, target: Target) -> None:
        name = f"node{number}"
        self.folder = record.folder / name
        super().__init__(record, name, number, options, self.folder / "covold.log")
        self.config = self.folder / "covold.toml"
        self.state_dir = self.folder / "state"
        self.mount_root = self.folder / "ClusterStorage"
        self.initiator_name = INITIATOR_PREFIX + name
        self.endpoints = [f"{address}:{PORT}" for address in self.addresses("cluster")]
        # The words that run each program. A test may put another build in their place.
        self.programs: dict[str, Command] = {each: [program(each)] for each in ("covold", "covol")}
        self._target = target
        self._alias = record.runtime / name  # A short way to the folder.
        fits = len(bytes(self.folder / "admin.sock")) <= MAX_SOCKET_PATH_BYTES
        self.admin_socket = (self.folder if fits else self._alias) / "admin.sock"
        self.nbd_socket = self.admin_socket.with_name("nbd.sock")
        self.nbd_addresses = [f"{address}:{NBD_PORT}" for address in self.addresses("cluster")
                              if options.nbd_tcp]
        self.metrics_address = (f"{self.addresses('cluster')[0]}:{METRICS_PORT}"
                                if options.metrics else None)

    def to_json(self) -> Json:
        return {"name": self.name, "pid": None, "config": self.config,
                "admin_socket": self.admin_socket, "nbd_socket": self.nbd_socket,
                "nbd_addresses": self.nbd_addresses, "mount_root": self.mount_root,
                "log": self.log, "addresses": self.endpoints,
                "metrics_address": self.metrics_address}

    def create(self) -> None:
        self.folder.mkdir(exist_ok=True)
        self._alias.symlink_to(self.folder)
        self.configure()

    def configure(self, **changes: Json) -> None:
        """Writes the usual configuration, with changes by table: node={"name": "other"}."""
        portal: Json = {}
        if self._options.chap != "none":
            portal.update(chap_user=CHAP_USER, chap_secret_file=self._target.chap_secret_file)
        if self._options.chap == "mutual":
            portal.update(target_chap_user=TARGET_CHAP_USER,
                          target_chap_secret_file=self._target.target_chap_secret_file)
        equals = len(self.endpoints) > 1 and not self._options.ordered_networks
        tables: list[tuple[str, str, Json]] = [
            ("node", "[node]", {"name": self.name, "state_dir": self.state_dir,
                                "mount_root": self.mount_root,
                                "log_level": self._options.log_level}),
            ("cluster", "[cluster]", {"addresses": [self.endpoints] if equals else self.endpoints}),
            ("admin", "[admin]", {"socket": self.admin_socket}),
            ("nbd", "[nbd]", {"socket": self.nbd_socket, "addresses": self.nbd_addresses}),
            ("metrics", "[metrics]", {"listen": self.metrics_address} if self.metrics_address
             else {}),
            ("iscsi", "[iscsi]", {"initiator_name": self.initiator_name}),
            *(("portal", "[[iscsi.portal]]", {"address": address, **portal})
              for address in self._target.portals),
        ]
        lines = []
        for table, header, settings in tables:
            lines.append(header)
            lines += [f"{key} = {json.dumps(value, default=str, ensure_ascii=False)}"
                      for key, value in (settings | changes.get(table, {})).items()]
            lines.append("")
        self.config.write_text("\n".join(lines), encoding="utf-8")

    def launch(self, *options: str) -> None:
        """Starts the daemon, and waits for nothing."""
        self._spawn([*self.programs["covold"], "--config", self.config, *options])

    def kill_keeper(self) -> None:
        """The process that holds the daemon's mounts and memory for its successor."""
        for process in processes_in([self.namespace]):
            if process.name == "covold-keeper":
                process.send(signal.SIGKILL)
                process.await_end("the keeper")

    def replace_daemon(self) -> None:
        """As `systemctl restart` does, but a daemon that refuses stays. Waits for no mount."""
        if self.process and self.process.running:
            process = self.process
            self.await_socket()
            logged_bytes = self.log.stat().st_size
            process.send(signal.SIGUSR2)

            def has_ended() -> bool:
                if process.wait(1):
                    return True
                if b"not restarting" in self.log.read_bytes()[logged_bytes:]:
                    raise TestbedError(f"{self.name}'s daemon carries on. {log_tail(self.log, 5)}")
                return False

            wait_until(f"{self.name}'s daemon to end", has_ended)
        self.launch()

    def await_socket(self) -> None:
        wait_until(f"{self.name}'s admin socket", self._listens)

    def await_mounts(self, volumes: list[str]) -> None:
        self.await_socket()
        for volume in volumes:
            try:
                wait_until(f"{volume} to work on {self.name}", lambda: self._serves(volume))
            except TestbedError as error:
                self.require_running()
                raise TestbedError(f"{error}. {log_tail(self.log)}") from None
            run(["stat", self.mount_root / volume])

    def covol(
        self, *arguments: str, stdin: str = "", check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        try:
            return run([*self.programs["covol"], "--socket", self.admin_socket, *arguments],
                       stdin=stdin, check=check)
        except TestbedError:
            self.require_running()  # If the daemon has died, its log says more.
            raise

    def covol_alone(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """A command that does without the daemon, on this host. It may fail."""
        return run(self.command([*self.programs["covol"], *arguments, "--config", self.config]),
                   check=False)

    def query(self, *arguments: str) -> Json:
        """What `covol --json` answers."""
        return dict(json.loads(self.covol("--json", *arguments).stdout))

    def state_of(self, volume: str) -> Json:
        """This node's entry in `volume state`; empty if there is none."""
        states = self.query("volume", "state")["states"]
        return next((s for s in states if (s["volume"], s["node"]) == (volume, self.name)), {})

    def await_mode(self, volume: str, mode: str) -> None:
        """`mode` is written as in DIRECT or BLOCK_REDIRECTED."""
        wait_until(f"{volume} to be {mode} on {self.name}",
                   lambda: self.state_of(volume).get("mode") == f"VOLUME_MODE_{mode}")

    def await_paths(self, volume: str, *conditions: str) -> None:
        """One for each path, written as in "active" or "down"."""
        wanted = [f"PATH_CONDITION_{condition.upper()}" for condition in conditions]
        wait_until(f"{self.name}'s paths to be {', '.join(conditions)}", lambda: wanted == [
            path["condition"] for path in self.state_of(volume).get("paths", [])])

    def _listens(self) -> bool:
        self.require_running()
        with socket.socket(socket.AF_UNIX) as probe:
            return probe.connect_ex(str(self.admin_socket)) == 0

    def _serves(self, volume: str) -> bool:
        self.require_running()
        return bool(mounts_under(self.mount_root / volume)) and str(
            self.state_of(volume).get("mode")).endswith(("DIRECT", "REDIRECTED"))
