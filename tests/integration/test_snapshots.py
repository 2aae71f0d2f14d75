"""`covol file clone` and `covol snapshot`, through real mounts."""

import contextlib
import errno
import itertools
import mmap
import os
import random
import signal
import subprocess
import threading

import nbd
import pytest

from space import BLOCK, PUNCH, fallocate, free_bytes
from support import (MODES, NOBODY, ONE_ORDER, as_user, assert_same, fails_with, mentions, noise,
                     non_owners, opened, refusal, snapshot, write_at, write_durably)
from testbed import MIB, run, wait_until
from testbed.node import program

VOLUME = "Volume1"


@pytest.fixture(autouse=True)
def no_snapshots_left(bed):
    yield
    for name in listing(bed.nodes[0]):
        bed.nodes[0].covol("snapshot", "delete", VOLUME, name)


def listing(node):
    return {it["name"]: it for it in node.query("snapshot", "list", VOLUME)["snapshots"]}


def within(path):
    """Its path in its volume."""
    return "/".join(path.parts[path.parts.index(VOLUME) + 1:])


def named(path):
    return f"{VOLUME}/{within(path)}"


def kept(path, name):
    top = path.parents[len(within(path).split("/")) - 1]
    return top / ".snapshots" / name / within(path)


def places(node, path):
    extents = node.query("file", "map", named(path))["extents"]
    return [(it["file_offset_bytes"], it["lun_offset_bytes"], it["length_bytes"]) for it in extents]


def fill_folder(folder):
    (folder / "sub").mkdir(parents=True, mode=0o750)
    write_durably(folder / "disk \udcff", noise(MIB + 1))
    os.link(folder / "disk \udcff", folder / "sub/link")
    (folder / "symbolic").symlink_to("sub/link")
    os.setxattr(folder / "sub", "user.note", b"kept")


@MODES
def test_a_clone_shares_its_blocks_until_either_side_is_written(bed, views, mode):
    data = noise(4 * MIB + 512)
    with opened(views[0] / "base", mode) as base:
        write_at(base, data, 0)
        bed.nodes[0].covol("file", "clone", named(views[0] / "base"), named(views[0] / "copy"))
        assert places(bed.nodes[0], views[0] / "copy") == places(bed.nodes[0], views[0] / "base")
        with opened(views[1] / "copy", mode) as copy:
            write_at(base, b"b" * 512, 512)
            write_at(copy, b"c" * 512, 1024)
    assert_same((views[2] / "base").read_bytes(), data[:512] + b"b" * 512 + data[1024:])
    assert_same((views[2] / "copy").read_bytes(), data[:1024] + b"c" * 512 + data[1536:])


def test_cp_shares_blocks_and_a_cached_reader_sees_it(bed, views):
    write_durably(views[0] / "base", noise(4 * MIB))
    write_durably(views[0] / "copy", noise(MIB, 1))
    with opened(views[2] / "copy") as reader:
        os.pread(reader, MIB, 0)
        run(["cp", views[1] / "base", views[1] / "copy"])
        assert_same(os.pread(reader, 5 * MIB, 0), noise(4 * MIB))
    assert places(bed.nodes[0], views[0] / "copy") == places(bed.nodes[0], views[0] / "base")


@ONE_ORDER
def test_a_snapshot_has_stores_to_a_mapping_and_none_that_come_later(bed, views):
    write_durably(views[0] / "disk", bytes(BLOCK))
    with opened(views[0] / "disk") as file, mmap.mmap(file, BLOCK) as pages:
        pages[0] = 1
        bed.nodes[0].covol("snapshot", "create", VOLUME, "s", within(views[0]))
        pages[0] = 2
    assert kept(views[1] / "disk", "s").read_bytes()[0] == 1
    assert (views[1] / "disk").read_bytes()[0] == 2


@ONE_ORDER
def test_a_snapshot_is_one_instant_on_all_nodes_and_io_stays_direct(bed, views):
    """Each number is written on one node after the other."""
    stop = threading.Event()

    def count(files):
        for number in itertools.takewhile(lambda _: not stop.is_set(), itertools.count(1)):
            for file in files:
                write_at(file, b"%511d\n" % number, 0)

    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(opened(view / str(index), os.O_DIRECT))
                 for index, view in enumerate(views)]
        for file in files:
            write_at(file, b"%511d\n" % 0, 0)
        counter = threading.Thread(target=count, args=[files])
        counter.start()
        stack.callback(counter.join)
        stack.callback(stop.set)
        for number in range(12):
            bed.nodes[number % 3].covol("snapshot", "create", VOLUME, f"s{number}")
        assert all(node.state_of(VOLUME)["mode"].endswith("_DIRECT") for node in bed.nodes)
        assert counter.is_alive()

    seen = [[int(kept(views[0] / str(index), f"s{number}").read_bytes()) for index in range(3)]
            for number in range(12)]
    assert all(first >= second >= third >= first - 1 for first, second, third in seen), seen
    assert seen == sorted(seen) and seen[0] != seen[-1]


@ONE_ORDER
def test_a_snapshot_is_read_only_hidden_and_keeps_permissions(bed, views):
    fill_folder(views[0] / "vm")
    (views[0] / "other").touch()
    made = bed.nodes[1].query("snapshot", "create", VOLUME, "día 1", within(views[0] / "vm"))
    assert made["snapshot"]["path"] == within(views[0] / "vm")
    folder = kept(views[1] / "vm", "día 1")
    assert snapshot(folder) == snapshot(views[1] / "vm")
    assert os.getxattr(folder / "sub", "user.note") == b"kept"
    assert os.listdir(folder.parent) == ["vm"]
    assert os.listdir(views[1].parent / ".snapshots") == ["día 1"]
    assert ".snapshots" not in os.listdir(views[1].parent)

    file = folder / "sub/link"
    for change in (lambda: file.open("ab"), file.unlink, lambda: file.chmod(0o600),
                   lambda: os.truncate(file, 0), (folder / "new").mkdir,
                   lambda: file.rename(views[1] / "out"), lambda: os.link(file, views[1] / "out")):
        with fails_with(errno.EROFS):
            change()
    with as_user(NOBODY, NOBODY), fails_with(errno.EACCES):
        file.read_bytes()


@ONE_ORDER
def test_listing_shows_what_deleting_frees(bed, views):
    node, file = bed.nodes[0], views[0] / "disk"
    write_durably(file, noise(8 * MIB))
    node.covol("snapshot", "create", VOLUME, "s", within(views[0]))
    assert listing(node)["s"]["exclusive_bytes"] == "0"
    write_durably(file, noise(3 * MIB, 1))
    entry = listing(node)["s"]
    assert [int(entry[key]) for key in ("files", "data_bytes", "exclusive_bytes")] == [
        1, 8 * MIB, 3 * MIB]
    assert mentions(node.covol("snapshot", "list", VOLUME).stdout, "EXCLUSIVE", "3 MiB")

    before = free_bytes(views[1])
    node.covol("snapshot", "delete", VOLUME, "s")
    assert not (views[1].parent / ".snapshots/s").exists()
    wait_until("the space to come back", lambda: free_bytes(views[1]) >= before + 3 * MIB)


@ONE_ORDER
def test_a_restore_is_refused_over_an_open_file_and_otherwise_replaces_the_folder(bed, views):
    node, folder = bed.nodes[0], views[0] / "vm"
    fill_folder(folder)
    before = snapshot(folder)
    node.covol("snapshot", "create", VOLUME, "s")
    (folder / "symbolic").unlink()
    write_durably(folder / "new", b"new")
    write_durably(folder / "sub/link", b"changed")
    changed = snapshot(views[2] / "vm")

    with (views[1] / "vm/new").open("rb"):
        message = refusal(node, "snapshot", "restore", VOLUME, "s", within(folder))
    assert mentions(message, "vm/new is open")
    assert snapshot(folder) == changed

    node.covol("snapshot", "restore", VOLUME, "s", within(folder))
    assert all(snapshot(view / "vm") == before for view in views)
    write_durably(folder / "sub/link", b"again")
    assert snapshot(kept(folder, "s")) == before
    assert node.query("events")["events"][-1]["kind"] == "EVENT_KIND_SNAPSHOT_RESTORED"


def read_over_nbd(node, path, ranges):
    node.covol("export", "add", "backup", path, "--read-only")
    client = nbd.NBD()
    client.set_export_name("backup")
    client.connect_unix(str(node.nbd_socket))
    found = [client.pread(length, offset) for offset, length in ranges]
    client.shutdown()
    node.covol("export", "remove", "backup", "--force")
    return found


@ONE_ORDER
def test_a_full_copy_and_diffs_rebuild_an_image(bed, views):
    node, file, dice = bed.nodes[2], views[0] / "disk", random.Random(1)
    write_durably(file, noise(16 * MIB))
    node.covol("snapshot", "create", VOLUME, "0")
    backup = bytearray(kept(views[1] / "disk", "0").read_bytes())

    for day in range(1, 5):
        with opened(views[day % 3] / "disk", os.O_DIRECT) as disk:
            os.ftruncate(disk, dice.randrange(12 * MIB, 20 * MIB, 512))
            for _ in range(30):
                write_at(disk, dice.randbytes(dice.randrange(1, 9000)), dice.randrange(12 * MIB))
                fallocate(disk, PUNCH, dice.randrange(12 * MIB), dice.randrange(1, 40000))
        expected = file.read_bytes()
        node.covol("snapshot", "create", VOLUME, str(day))
        node.covol("volume", "move", VOLUME, "--to", non_owners(bed)[0].name)
        diff = node.query("snapshot", "diff", VOLUME, str(day - 1), str(day), within(file))
        node.covol("snapshot", "delete", VOLUME, str(day - 1))

        size = int(diff["size_bytes"])
        backup = backup[:size].ljust(size, b"\0")
        ranges = [(int(it["offset_bytes"]), int(it["length_bytes"]), it["zero"])
                  for it in diff["ranges"]]
        wanted = [(offset, length) for offset, length, zero in ranges if not zero]
        data = iter(read_over_nbd(node, named(kept(file, str(day))), wanted))
        for offset, length, zero in ranges:
            backup[offset:offset + length] = bytes(length) if zero else next(data)
        assert_same(bytes(backup), expected)
        assert sum(length for _, length in wanted) < MIB


@ONE_ORDER
def test_a_snapshot_that_waits_shows_progress_and_can_be_interrupted(bed, views):
    """It waits for a writer that is frozen."""
    writer, asker = non_owners(bed)
    file = writer.mount_root / VOLUME / within(views[0] / "disk")
    write_durably(file, noise(MIB))
    command = [program("covol"), "--socket", asker.admin_socket, "snapshot", "create", VOLUME, "s",
               within(views[0])]
    asker.covol("cluster", "set", "dead_after", "60s")
    os.kill(writer.process.pid, signal.SIGSTOP)
    try:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                              text=True) as it:
            assert it.stdout.readline().startswith("1 file: 0 B of ")
            it.send_signal(signal.SIGTERM)
            assert any(line.startswith("Interrupted") for line in it.stdout)
            os.kill(writer.process.pid, signal.SIGCONT)
            assert mentions(it.stderr.read(), "interrupted")
            assert it.wait() == 1
    finally:
        os.kill(writer.process.pid, signal.SIGCONT)
        bed.await_health()
        asker.covol("cluster", "set", "dead_after", "4s")
    assert listing(asker) == {}


@ONE_ORDER
def test_bad_requests_name_their_cause_and_change_nothing(bed, views):
    node, folder = bed.nodes[0], within(views[0])
    fill_folder(views[0] / "vm")
    file = f"{VOLUME}/{folder}/vm/sub/link"
    node.covol("snapshot", "create", VOLUME, "s", f"/{folder}/vm/")
    before = snapshot(views[0])
    for arguments, cause in [
        (("file", "clone", file, file), "the name is taken"),
        (("file", "clone", file, "Volume2/copy"), "same volume"),
        (("file", "clone", file + "x", file + "y"), "linkx does not exist"),
        (("file", "clone", file, f"{VOLUME}/none/copy"), "none does not exist"),
        (("file", "clone", file, f"{VOLUME}/.snapshots/copy"), "read-only"),
        (("snapshot", "create", VOLUME, "s"), "there is a snapshot of that name"),
        (("snapshot", "create", VOLUME, "a/b"), "not a valid snapshot name"),
        (("snapshot", "create", VOLUME, "t", "none"), "no such name"),
        (("snapshot", "create", VOLUME, "t", "../x"), "contains '..'"),
        (("snapshot", "create", VOLUME, "t", ".snapshots/s"), "no snapshot of a snapshot"),
        (("snapshot", "restore", VOLUME, "t", folder), "no such snapshot"),
        (("snapshot", "restore", VOLUME, "s", folder), "does not cover"),
        (("snapshot", "restore", VOLUME, "s", "/"), "does not cover"),
        (("snapshot", "restore", VOLUME, "s", f"{folder}/vm/none"), "nothing at that path"),
        (("snapshot", "diff", VOLUME, "t", "s", f"{folder}/vm/sub/link"), "no snapshot t"),
        (("snapshot", "diff", VOLUME, "s", "s", f"{folder}/vm"), "not a regular file"),
        (("snapshot", "diff", VOLUME, "s", "s", "elsewhere"), "s does not cover"),
        (("snapshot", "delete", VOLUME, "t"), "no such snapshot"),
        (("export", "add", "e", f"{VOLUME}/.snapshots/s/{folder}/vm/sub/link"), "read-only"),
    ]:
        assert mentions(refusal(node, *arguments), cause), arguments
    assert node.covol("snapshot", "restore", VOLUME, "s", "", check=False).returncode == 2
    assert (snapshot(views[0]), list(listing(node))) == (before, ["s"])
