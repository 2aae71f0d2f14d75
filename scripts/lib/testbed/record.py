"""testbed.json: what a testbed consists of, for people, scripts and later commands."""

import contextlib
import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .commands import TestbedError
from .processes import Process

Json = dict[str, Any]
FORMAT = "covol-testbed-1"


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path = folder / "testbed.json"
        # For namespaces and sockets. Its path is short, and it can be found without the file.
        self.runtime = Path("/run/covol-testbed-" + hashlib.sha256(bytes(folder)).hexdigest()[:12])

    def exists(self) -> bool:
        try:
            return bool(json.loads(self.path.read_text())["format"] == FORMAT)
        except (OSError, ValueError, TypeError, KeyError):
            return False

    def read(self) -> Json:
        if not self.exists():
            raise TestbedError(f"{self.folder} holds no testbed: make one with 'testbed up'")
        return dict(json.loads(self.path.read_text()))

    def write(self, contents: Json) -> None:
        """A reader sees all of the old contents or all of the new."""
        draft = self.folder / f".testbed.json.{os.getpid()}"
        draft.write_text(json.dumps({"format": FORMAT, **contents}, indent=2, default=str) + "\n")
        draft.replace(self.path)

    @contextlib.contextmanager
    def editing(self) -> Iterator[Json]:
        """Shuts out other programs' edits meanwhile."""
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            contents = self.read()
            yield contents
            self.write(contents)
        finally:
            os.close(lock)

    def process(self, name: str) -> Process | None:
        """The one last started for a node or the target. It may have ended since."""
        entry = self.read()["processes"].get(name)
        return Process(**entry) if entry else None

    def set_process(self, name: str, process: Process | None) -> None:
        with self.editing() as contents:
            contents["processes"][name] = process and {"pid": process.pid, "birth": process.birth}
            if name == "target":
                contents["target_pid"] = process and process.pid
            for node in contents["nodes"]:
                if node["name"] == name:
                    node["pid"] = process and process.pid
