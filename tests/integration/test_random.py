"""Random operations through all the nodes give what they give in one local folder."""

import errno
import hashlib
import os
import random
import stat
from dataclasses import dataclass

import pytest

from support import snapshot
from testbed import KIB, MIB

STEPS = 1200
MAX_HELD = 9
# COVOL_SEEDS=7,8,9 tries others.
SEEDS = [int(seed) for seed in os.environ.get("COVOL_SEEDS", "1,2,3").split(",")]


def attempt(operation, subject):
    try:
        return operation(subject)
    except OSError as error:
        return errno.errorcode[error.errno]


def describe(status):
    if stat.S_ISDIR(status.st_mode):
        return status.st_mode, status.st_nlink
    return status.st_mode, status.st_nlink, status.st_size


def summary(data):
    return len(data), hashlib.sha1(data).hexdigest()


@dataclass
class Held:
    label: str
    ours: int
    model: int


class Walk:
    def __init__(self, seed, views, model):
        self.random = random.Random(seed)
        self.views = views
        self.model = model
        self.held = []
        self.history = []

    def step(self):
        kind = self.random.random()
        if not self.held or kind < 0.12:
            self.open()
        elif kind < 0.45:
            self.use_a_name()
        else:
            self.use_a_descriptor()

    def close(self, held):
        self.held.remove(held)
        os.close(held.model)
        os.close(held.ours)

    def open(self):
        node, name = self.random.randrange(3), self.name("fgh")
        flags = os.O_RDWR | self.random.choice(
            [0, os.O_CREAT, os.O_CREAT, os.O_CREAT | os.O_EXCL, os.O_CREAT | os.O_TRUNC,
             os.O_CREAT | os.O_APPEND])
        direct = self.random.choice([0, os.O_DIRECT])
        label = f"node {node}: open {name} {flags | direct:#o} at step {len(self.history)}"
        ours = attempt(lambda root: os.open(root / name, flags | direct), self.views[node])
        model = attempt(lambda root: os.open(root / name, flags), self.model)
        self.compare(label, *("opened" if isinstance(x, int) else x for x in (ours, model)))
        if isinstance(ours, int):
            self.held.append(Held(label, ours, model))
        if len(self.held) > MAX_HELD:
            self.close(self.random.choice(self.held))

    def use_a_name(self):
        node = self.random.randrange(3)
        file, other, folder, other_folder = map(self.name, ["fgh", "fghd", "de", "def"])
        size, mode = self.offset(), self.random.randrange(0o1000)
        label, operation = self.random.choice([
            (f"mkdir {folder}", lambda root: os.mkdir(root / folder)),
            (f"mkdir {folder}", lambda root: os.mkdir(root / folder)),
            (f"rmdir {folder}", lambda root: os.rmdir(root / folder)),
            (f"list {folder}", lambda root: sorted(os.listdir(root / folder))),
            (f"rename {folder} {other_folder}",
             lambda root: os.rename(root / folder, root / other_folder)),
            (f"rename {file} {other}", lambda root: os.rename(root / file, root / other)),
            (f"link {file} {other}", lambda root: os.link(root / file, root / other)),
            (f"symlink {file}", lambda root: os.symlink("g", root / file)),
            (f"unlink {other}", lambda root: os.unlink(root / other)),
            (f"chmod {file} {mode:o}", lambda root: os.chmod(root / file, mode)),
            (f"truncate {file} {size}", lambda root: os.truncate(root / file, size)),
            (f"stat {other}", lambda root: describe(os.lstat(root / other))),
            (f"read {file}", lambda root: summary((root / file).read_bytes())),
        ])
        self.compare(f"node {node}: {label}", attempt(operation, self.views[node]),
                     attempt(operation, self.model))

    def use_a_descriptor(self):
        held = self.random.choice(self.held)
        offset, size = self.offset(), self.offset() // 4 + 1
        data = self.random.randbytes(size)
        label, operation = self.random.choice([
            *3 * [(f"write {size} at {offset}", lambda fd: os.pwrite(fd, data, offset))],
            *2 * [(f"read {size} at {offset}", lambda fd: summary(os.pread(fd, size, offset)))],
            ("read all", lambda fd: summary(os.pread(fd, 8 * MIB, 0))),
            (f"truncate {offset}", lambda fd: os.ftruncate(fd, offset)),
            ("stat", lambda fd: describe(os.fstat(fd))),
            ("fsync", os.fsync),
        ])
        self.compare(f"({held.label}): {label}", attempt(operation, held.ours),
                     attempt(operation, held.model))

    def name(self, last_letters):
        folders = self.random.choices("de", k=self.random.choice([0, 0, 0, 1, 1, 2]))
        return "/".join([*folders, self.random.choice(last_letters)])

    def offset(self):
        limit = self.random.choice([10 * KIB, 100 * KIB, 2 * MIB])
        return self.random.randrange(0, limit, self.random.choice([1, 512, 4096]))

    def compare(self, label, ours, model):
        self.history.append(f"{len(self.history)}. {label} -> {ours}")
        assert ours == model, "\n".join(["The last steps:", *self.history[-25:]])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_operations_match_a_local_folder(views, local, seed):
    walk = Walk(seed, views, local)
    try:
        for _ in range(STEPS):
            walk.step()
    finally:
        for held in list(walk.held):
            walk.close(held)
    expected = snapshot(local)
    assert expected
    for view in views:
        assert snapshot(view) == expected
