"""A whole testbed: making it, running it, and leaving nothing of it behind."""

import contextlib
import os
import shutil
import signal
import time
from collections.abc import Iterator
from pathlib import Path

from .commands import TestbedError, wait_until
from .lio import Lio
from .mounts import mounts_under, unmount
from .network import create_network
from .node import Node, program
from .options import Options
from .processes import Process, processes_in
from .record import Record
from .target import Target, Tgt, lun_file

CLUSTER_NAME = "testbed"
CLEAN_STOP_SECONDS = 5


class Testbed:
    __test__ = False  # Not a test, whatever pytest makes of the name.

    def __init__(self, folder: Path, options: Options | None = None) -> None:
        """Without options, the testbed that the folder holds."""
        self.folder = folder.resolve()
        self.record = Record(self.folder)
        self.options = options or Options(**self.record.read()["options"])
        kind = Lio if self.options.target == "lio" else Tgt
        self.target: Target = kind(self.record, self.options)
        hosts = [Node(self.record, number + 1, self.options, self.target)
                 for number in range(self.options.nodes + self.options.spare_nodes)]
        self.nodes = hosts[:self.options.nodes]
        self.spare_nodes = hosts[self.options.nodes:]  # Cabled and configured, but not started.
        self.all_nodes = hosts

    @classmethod
    def up(cls, folder: Path, options: Options) -> "Testbed":
        """Returns when every mount works. A failure leaves only files behind, such as logs."""
        options.check()
        bed = cls(folder, options)
        bed._claim_folder()
        try:
            bed._create()
            bed._form_cluster()
        except BaseException:
            cls.down(folder)
            raise
        return bed

    @classmethod
    def down(cls, folder: Path, *, delete: bool = False) -> None:
        """Ends every process, mount and namespace. It needs no file to be whole, or there."""
        record = Record(folder.resolve())
        if record.exists() or record.runtime.exists():
            _dismantle(record)
        if delete and record.exists():
            cls(folder)._delete_files()
            if record.read()["made_folder"]:
                record.path.unlink()
                _remove_if_empty(record.folder)
            record.path.unlink(missing_ok=True)

    @classmethod
    @contextlib.contextmanager
    def running(cls, folder: Path, options: Options) -> Iterator["Testbed"]:
        """Up for the length of a `with` block, and then deleted."""
        bed = cls.up(folder, options)
        try:
            yield bed
        finally:
            cls.down(folder, delete=True)

    @property
    def volumes(self) -> list[str]:
        return [lun.volume for lun in self.target.luns if lun.volume]

    def node(self, name: str) -> Node:
        for node in self.all_nodes:
            if node.name == name:
                return node
        known = ", ".join(node.name for node in self.all_nodes)
        raise TestbedError(f"this testbed has no node {name!r}; it has {known}")

    def owner(self, volume: str) -> Node:
        asked = next(node for node in self.nodes if node.running)

        def owner_name() -> str:
            volumes = asked.query("volume", "list")["volumes"]
            return next((str(entry["owner"]) for entry in volumes if entry["name"] == volume), "")

        return self.node(wait_until(f"{volume} to have an owner", owner_name))

    def start(self, *nodes: Node) -> None:
        """Starts them together, and returns when their mounts work."""
        for node in nodes:
            node.launch()
        for node in nodes:
            node.await_mounts(self.volumes if node in self.nodes else [])

    def stop(self, *nodes: Node) -> list[int | None]:
        """Stops them together, cleanly. Returns their exit statuses, where those are known."""
        for node in nodes:
            if process := node.process:
                process.ask_to_stop()
        return [node.await_end() for node in nodes]

    def kill(self, *nodes: Node) -> None:
        """Kills them together, and all that their daemons would leave to a successor, as a loss
        of power would. Their dead mounts stay."""
        for node in nodes:
            node.send(signal.SIGKILL)
        for node in nodes:
            node.kill_keeper()
            node.await_end()

    def restart(self, node: Node, *, killed: bool = False) -> None:
        """Replaces its daemon under its clients, and returns when its mounts work."""
        if killed:
            node.kill()
        node.replace_daemon()
        node.await_mounts(self.volumes if node in self.nodes else [])

    def await_mounts(self) -> None:
        """Those of every node that is able to answer."""
        for node in self.nodes:
            if (process := node.process) and process.running and not process.frozen:
                node.await_mounts(self.volumes)

    def await_health(self) -> None:
        """Until every running node does direct I/O, over all of its paths."""
        for node in self.nodes:
            if node.running:
                for volume in self.volumes:
                    node.await_paths(volume, *["active"] * self.options.paths)
                    node.await_mode(volume, "DIRECT")

    def _claim_folder(self) -> None:
        for name in ("covold", "covol"):
            if not program(name).exists():
                raise TestbedError(f"there is no {program(name)}: run scripts/build")
        if self.record.runtime.exists():
            raise TestbedError(f"a testbed is up in {self.folder}: run 'testbed down' first")
        Testbed.down(self.folder, delete=True)
        luns = range(1, self.options.volumes + self.options.spare_luns + 1)
        for path in [self.record.path, *self._files(), *(lun_file(self.folder, n) for n in luns)]:
            if os.path.lexists(path):
                raise TestbedError(f"{path} is in the way, and no testbed made it: "
                                   "move it, or choose another --dir")
        made_folder = not self.folder.exists()
        self.folder.mkdir(parents=True, exist_ok=True)
        self.record.runtime.mkdir()
        self.record.write({
            "target_pid": None, "luns": [], "nodes": [node.to_json() for node in self.all_nodes],
            "options": vars(self.options), "processes": {}, "made_folder": made_folder,
        })

    def _create(self) -> None:
        for number in range(1, self.options.volumes + 1):
            self.target.add_lun(self.options.size_bytes, f"Volume{number}")
        for _ in range(self.options.spare_luns):
            self.target.add_lun(self.options.size_bytes)
        self.target.create_secrets()
        for node in self.all_nodes:
            node.create()
        create_network(self.record.runtime, [self.target, *self.all_nodes])
        self.target.start()

    def _form_cluster(self) -> None:
        for node in self.nodes:
            node.launch()
        for node in self.nodes:
            node.await_socket()
        first, *others = self.nodes
        first.covol("cluster", "init", CLUSTER_NAME)
        for node in others:
            node.covol("cluster", "join", "-", stdin=first.covol("cluster", "invite").stdout)
        for lun in self.target.luns:
            if lun.volume:
                first.covol("volume", "create", lun.volume, "--lun", lun.id)
        for node in self.nodes:
            node.await_mounts(self.volumes)
        if len(self.volumes) > 1:
            first.covol("cluster", "balance")  # Or owners would change a moment later.

    def _files(self) -> list[Path]:
        """What the testbed and its daemons make in the folder, apart from LUNs and the record."""
        files = [self.target.log, *self.target.secret_files]
        for node in self.all_nodes:
            files += [node.config, node.log, node.state_dir]
            files += [node.folder / f"{socket.name}{suffix}" for suffix in ("", ".lock")
                      for socket in (node.admin_socket, node.nbd_socket)]
            files.append(node.folder / f"{node.admin_socket.name}.keeper")
        return files

    def _delete_files(self) -> None:
        for path in [*self._files(), *(lun_file(self.folder, x.number) for x in self.target.luns)]:
            if mounts_under(path):
                raise TestbedError(f"something is mounted in {path}: unmount it first")
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
        for node in self.all_nodes:
            for folder in [*node.mount_root.glob("*"), node.mount_root, node.folder]:
                _remove_if_empty(folder)


def _remove_if_empty(folder: Path) -> None:
    with contextlib.suppress(OSError):
        folder.rmdir()


def _dismantle(record: Record) -> None:
    names = list(record.read()["processes"]) if record.exists() else []
    recorded = {name: process for name in names if (process := record.process(name))}
    _stop_cleanly([process for name, process in recorded.items() if name != "target"])

    # This finds what `exec` started too, and what an interrupted `up` had no time to record.
    namespaces = [mount.path for mount in mounts_under(record.runtime)]
    doomed = [*recorded.values(), *processes_in(namespaces)]
    while True:
        for process in doomed:
            process.send(signal.SIGKILL)
        # Before the wait, since a process can be stuck in one of these mounts.
        _unmount_nodes(record.folder)
        if not doomed:
            break
        for process in doomed:
            process.await_end("a killed process")
        doomed = processes_in(namespaces)

    for namespace in namespaces:
        unmount(namespace)
    if record.runtime.exists():
        shutil.rmtree(record.runtime)
    for name in names:
        record.set_process(name, None)


def _stop_cleanly(daemons: list[Process]) -> None:
    """Gives them a moment to leave their LUNs in order."""
    for daemon in daemons:
        daemon.ask_to_stop()
    deadline = time.monotonic() + CLEAN_STOP_SECONDS
    for daemon in daemons:
        daemon.wait(deadline - time.monotonic())


def _unmount_nodes(folder: Path) -> None:
    for mount in mounts_under(folder):
        if mount.type.startswith("fuse") and _is_a_nodes(mount.path.relative_to(folder)):
            unmount(mount.path)


def _is_a_nodes(path: Path) -> bool:
    return len(path.parts) > 1 and path.parts[0].removeprefix("node").isdigit()
