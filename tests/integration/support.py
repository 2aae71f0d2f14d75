"""Small things that many tests need."""

import contextlib
import ctypes
import errno
import hashlib
import os
import random
import re
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from testbed import MIB

NOBODY = 65534
RENAME_NOREPLACE, RENAME_EXCHANGE, RENAME_WHITEOUT = 1, 2, 4
_AT_FDCWD = -100
_CLONE_NEWNET = 0x40000000
MODES = pytest.mark.parametrize("mode", [0, os.O_DIRECT], ids=["buffered", "direct"])
ONE_ORDER = pytest.mark.parametrize("views", ["owner last"], indirect=True)  # For slow tests.


def noise(size, seed=0):
    return random.Random(seed).randbytes(size)


def assert_same(actual, expected):
    """Says where long runs of bytes differ, without printing them."""
    if actual != expected:
        shorter = min(len(actual), len(expected))
        at = next((i for i in range(shorter) if actual[i] != expected[i]), shorter)
        pytest.fail(f"got {len(actual)} bytes and expected {len(expected)}; from byte {at} on, got "
                    f"{actual[at:at + 12].hex()!r} and expected {expected[at:at + 12].hex()!r}")


@contextlib.contextmanager
def opened(path, flags=0):
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | flags, 0o644)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def keep_descriptors_to_this_thread():
    """For a thread that writes while its volume is paused. A program that the test starts closes
    every descriptor that it inherits, and closing a file that was written waits for the volume."""
    close_range_unshare = 2
    assert ctypes.CDLL(None).close_range(3, -1, close_range_unshare) == 0


@contextlib.contextmanager
def inside(host):
    """Moves this thread to the host's network. A socket stays where it was made."""
    setns = ctypes.CDLL(None).setns
    with open("/proc/thread-self/ns/net") as home, open(host.namespace) as away:
        assert setns(away.fileno(), _CLONE_NEWNET) == 0
        try:
            yield
        finally:
            assert setns(home.fileno(), _CLONE_NEWNET) == 0


def write_at(descriptor, data, offset):
    assert os.pwrite(descriptor, data, offset) == len(data)


def write_durably(path, data, flags=0):
    with opened(path, flags) as descriptor:
        write_at(descriptor, data, 0)
        os.fsync(descriptor)


def rename(source, target, flags):
    libc = ctypes.CDLL(None, use_errno=True)
    if libc.renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(target), flags) != 0:
        raise OSError(ctypes.get_errno(), "renameat2")


def permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


def fails_with(code):
    return pytest.raises(OSError, match=rf"^\[Errno {code}\]")


@contextlib.contextmanager
def as_user(user, group, other_groups=()):
    groups = os.getgroups()
    os.setgroups(other_groups)
    os.setegid(group)
    os.seteuid(user)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(groups)


def in_parallel(function, items):
    """Calls function(index, item) for all the items at once."""
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, range(len(items)), items))


def snapshot(folder):
    """All that two copies of a tree must have in common."""
    tree = {}
    for name in os.listdir(folder):
        path = folder / name
        status = path.lstat()
        if stat.S_ISDIR(status.st_mode):
            contents = snapshot(path)
        elif stat.S_ISLNK(status.st_mode):
            contents = os.readlink(path)
        else:
            contents = status.st_size, status.st_nlink, hashlib.sha1(path.read_bytes()).hexdigest()
        tree[name] = (oct(status.st_mode), contents)
    return tree


def fingerprint(lun):
    """Changes whenever the LUN's bytes do, and skips its holes."""
    digest = hashlib.sha1()
    with open(lun.file, "rb", buffering=0) as file:
        try:
            while True:
                digest.update(b"%d" % file.seek(file.tell(), os.SEEK_DATA))
                digest.update(file.read(MIB))
        except OSError as error:
            assert error.errno == errno.ENXIO
    return digest.hexdigest()


def refusal(node, *arguments, stdin=""):
    """The message of a command that must fail."""
    result = node.covol(*arguments, stdin=stdin, check=False)
    assert (result.returncode, result.stdout) == (1, ""), result.stderr
    return result.stderr


def mentions(text, *phrases):
    return all(phrase.lower() in text.lower() for phrase in phrases)


def sanitizer_reports(folder):
    """From each daemon's log in a testbed's folder, the lines from the first report on."""
    reports = []
    for log in sorted(folder.glob("node*/covold.log")):
        text = log.read_text(errors="replace")
        if found := re.search(r"^.*(Sanitizer|: runtime error: )", text, re.MULTILINE):
            reports.append("\n".join([f"{log}:", *text[found.start():].splitlines()[:150]]))
    return reports


def names(node, noun):
    return [entry["name"] for entry in node.query(noun, "list")[noun + "s"]]


def non_owners(bed, volume="Volume1"):
    owner = bed.owner(volume)
    return [node for node in bed.nodes if node is not owner]


def assert_shares_files(nodes, volume="Volume1"):
    """What any of the nodes writes, all of them read."""
    for seed, writer in enumerate(nodes):
        data = noise(3 * MIB + 1234, seed)
        write_durably(writer.mount_root / volume / f"from {writer.name}", data)
        for reader in nodes:
            assert_same((reader.mount_root / volume / f"from {writer.name}").read_bytes(), data)
