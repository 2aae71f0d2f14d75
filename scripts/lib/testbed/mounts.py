"""The mount table, read without touching any mount: a dead one fails, and a frozen one hangs."""

import contextlib
import ctypes
import errno
import os
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from .commands import TestbedError, run

_MNT_FORCE = 1  # Fails the requests that wait for a FUSE daemon.
_MNT_DETACH = 2
_UMOUNT_NOFOLLOW = 8


@dataclass(frozen=True)
class Mount:
    path: Path
    type: str


def mounts_under(folder: Path) -> list[Mount]:
    """Those at or below it, the latest first."""
    mounts = []
    for line in Path("/proc/self/mountinfo").read_bytes().split(b"\n")[:-1]:
        fields = line.split(b" ")
        path = re.sub(rb"\\([0-7]{3})", lambda octal: bytes([int(octal[1], 8)]), fields[4])
        mounts.append(Mount(Path(os.fsdecode(path)), os.fsdecode(fields[fields.index(b"-") + 1])))
    return [mount for mount in reversed(mounts) if mount.path.is_relative_to(folder)]


def unmount(path: Path) -> None:
    """Works on a mount that is busy, dead or frozen, and on one that has just gone."""
    libc = ctypes.CDLL(None, use_errno=True)
    failed = libc.umount2(bytes(path), _MNT_FORCE | _MNT_DETACH | _UMOUNT_NOFOLLOW) != 0
    if failed and ctypes.get_errno() not in (errno.EINVAL, errno.ENOENT):
        raise TestbedError(f"cannot unmount {path}: {os.strerror(ctypes.get_errno())}")


@contextlib.contextmanager
def memory_folder() -> Iterator[Path]:
    """A temporary tmpfs. LUNs in it wait for no disk, and may be larger than ext4 allows."""
    folder = Path(tempfile.mkdtemp(prefix="covol-")).resolve()
    try:
        run(["mount", "-t", "tmpfs", "-o", "mode=755", "covol-scratch", folder])
        yield folder
    finally:
        unmount(folder)
        folder.rmdir()
