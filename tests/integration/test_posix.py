"""The finer rules of POSIX, across nodes and for users other than root."""

import errno
import mmap
import os
import socket
import stat

from space import free_bytes
from support import (NOBODY, ONE_ORDER, RENAME_EXCHANGE, RENAME_NOREPLACE, as_user, assert_same,
                     fails_with, in_parallel, noise, opened, permissions, rename, write_at)
from testbed import MIB, wait_until

ALICE, BOB, TEAM = 1234, 1235, 77


def test_set_id_bits_go_when_linux_takes_them_away(views):
    a, b, c = views

    def reopen(path):
        os.close(os.open(path, os.O_WRONLY | os.O_TRUNC))

    def write(path):
        with opened(path) as descriptor:
            os.write(descriptor, b"new")

    def truncate(path):
        os.truncate(path, 1)

    def chown(path):
        os.chown(path, ALICE, TEAM)

    (a / "f").touch()
    for user, before, change, after in [
        (BOB, 0o6777, truncate, 0o777), (BOB, 0o6777, reopen, 0o777), (BOB, 0o6777, write, 0o777),
        (0, 0o6777, truncate, 0o6777), (0, 0o6777, reopen, 0o6777), (0, 0o6777, write, 0o6777),
        (0, 0o6777, chown, 0o777), (ALICE, 0o6777, chown, 0o777),
        # Without the group's right to execute, the bit is no set-id bit.
        (BOB, 0o2666, write, 0o2666), (0, 0o6666, chown, 0o2666),
    ]:
        (a / "f").write_text("old")
        os.chown(a / "f", ALICE, TEAM)
        (a / "f").chmod(before)
        with as_user(user, user, [TEAM]):
            change(b / "f")
        assert permissions(c / "f") == after, (user, oct(before), change.__name__)


def test_a_set_id_bit_from_another_node_goes_with_the_next_write(views):
    a, b, c = views
    for flags in (0, os.O_DIRECT):
        with opened(b / "f", flags) as descriptor:
            write_at(descriptor, bytes(4096), 0)
            (a / "f").chmod(0o4777)
            with as_user(NOBODY, NOBODY):
                write_at(descriptor, bytes(4096), 0)
        assert permissions(c / "f") == 0o777, flags


def test_only_a_member_of_the_group_may_set_its_setgid_bit(views):
    a, b, c = views
    os.chown(a, 0, TEAM)
    a.chmod(0o2777)
    for name, groups, expected in [("member", [TEAM], 0o2755), ("outsider", [], 0o755)]:
        with as_user(ALICE, ALICE, groups):
            (b / name).touch(0o2755)
            assert permissions(c / name) == expected
            (b / name).chmod(0o2755)
        assert (permissions(c / name), (c / name).stat().st_gid) == (expected, TEAM)


def test_a_sticky_folder_keeps_users_from_each_others_names(views):
    a, b, c = views
    os.chown(a, NOBODY, NOBODY)
    a.chmod(0o1777)
    with as_user(ALICE, ALICE):
        (a / "file").touch()
        (a / "folder").mkdir()
    with as_user(BOB, BOB):
        (b / "mine").touch()
        for change in (lambda: (b / "file").rename(b / "taken"), (b / "folder").rmdir,
                       lambda: (b / "mine").rename(b / "file"),
                       lambda: rename(b / "mine", b / "file", RENAME_EXCHANGE)):
            with fails_with(errno.EPERM):
                change()
    with as_user(ALICE, ALICE):
        (b / "file").unlink()
    with as_user(NOBODY, NOBODY):
        (b / "folder").rmdir()
    a.chmod(0o777)
    with as_user(ALICE, ALICE):
        (b / "mine").unlink()
    assert os.listdir(c) == []


def test_a_folder_that_is_closed_elsewhere_hides_what_a_user_has_just_seen(views):
    a, b, _ = views
    (a / "f").write_text("text")
    with as_user(NOBODY, NOBODY):
        assert (b / "f").read_text() == "text" and os.listdir(b) == ["f"]
    a.chmod(0o700)
    with as_user(NOBODY, NOBODY):
        for call in ((b / "f").stat, (b / "f").read_text, lambda: os.listdir(b)):
            with fails_with(errno.EACCES):
                call()


def test_a_user_sets_times_and_groups_only_as_far_as_allowed(views):
    a, b, c = views
    (a / "f").touch()
    os.chown(a / "f", ALICE, ALICE)
    (a / "f").chmod(0o666)
    with as_user(BOB, BOB):
        os.utime(b / "f")
        with fails_with(errno.EPERM):
            os.utime(b / "f", (1, 1))
    with as_user(ALICE, ALICE, [TEAM]):
        os.utime(b / "f", (1, 2))
        os.chown(b / "f", -1, TEAM)
        with fails_with(errno.EPERM):
            os.chown(b / "f", -1, BOB)
    assert ((c / "f").stat().st_mtime, (c / "f").stat().st_gid) == (2, TEAM)


def test_sockets_and_block_devices_are_stored(views):
    a, b, _ = views
    os.mknod(a / "disk", stat.S_IFBLK | 0o600, os.makedev(4095, 0xFFFFF))
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(str(a / "socket"))
        server.listen()
        client.connect(str(a / "socket"))
    assert (b / "socket").is_socket() and (b / "disk").is_block_device()
    assert (b / "disk").stat().st_rdev == os.makedev(4095, 0xFFFFF)


def test_a_folder_and_a_file_change_places(views):
    a, b, c = views
    (a / "left/x/inner").mkdir(parents=True)
    (a / "right").mkdir()
    (a / "right/x").write_text("file")
    rename(b / "left/x", b / "right/x", RENAME_EXCHANGE)
    assert (c / "left/x").read_text() == "file" and os.listdir(c / "right/x") == ["inner"]
    assert [(c / name).stat().st_nlink for name in ("left", "right")] == [2, 3]
    with fails_with(errno.ENOENT):
        rename(b / "left/x", b / "absent", RENAME_EXCHANGE)
    with fails_with(errno.EINVAL):
        rename(b / "right", b / "right/x/inner", RENAME_EXCHANGE)


def test_of_nodes_that_race_to_rename_without_replacing_one_wins(views):
    def claim(index, view):
        won = []
        for number in range(25):
            (view / f"from {index}").write_text(str(index))
            try:
                rename(view / f"from {index}", view / str(number), RENAME_NOREPLACE)
                won.append((number, str(index)))
            except FileExistsError:
                pass
        return won

    assert sorted(sum(in_parallel(claim, views), [])) == [
        (number, (views[0] / str(number)).read_text()) for number in range(25)]


@ONE_ORDER
def test_a_listing_shows_each_lasting_name_once_while_others_come_and_go(views):
    a, b, c = views
    names = [f"{number:03}".ljust(250, "x") for number in range(450)]
    lasting, doomed = names[::2], names[1::2]
    for name in names:
        os.mknod(a / name)
    seen = []
    with os.scandir(b) as entries:
        for turn, entry in enumerate(entries):
            seen.append(entry.name)
            if turn % 4 == 0 and len(doomed) > 1:
                (c / doomed.pop(0)).unlink()
                (c / doomed.pop()).rename(c / f"{turn:03} renamed")
                os.mknod(a / f"{999 - turn} new")
    assert len(seen) == len(set(seen)) and set(lasting) <= set(seen)


def test_a_deleted_files_space_returns_when_its_last_holder_has_gone(new_bed):
    bed = new_bed(size_bytes=256 * MIB)
    a, b, c = (node.mount_root / "Volume1" for node in bed.nodes)
    empty = free_bytes(a)
    with opened(c / "f") as last:
        (b / "f").write_bytes(noise(MIB) * 32)
        (a / "f").unlink()
        bed.nodes[0].covol("volume", "move", "Volume1", "--to", bed.nodes[1].name)
        (b / "other").write_bytes(noise(MIB, 1) * 32)
        (b / "other").unlink()
        assert_same(os.pread(last, 33 * MIB, 0), noise(MIB) * 32)
        assert free_bytes(a) <= empty - 32 * MIB
    wait_until("the space to return", lambda: free_bytes(a) > empty - 8 * MIB)


def test_nodes_share_a_file_through_mappings(views):
    a, b, c = views
    with opened(a / "f") as first, opened(b / "f") as second:
        os.ftruncate(first, 4 * mmap.PAGESIZE)
        with mmap.mmap(first, 0) as here, mmap.mmap(second, 0) as there:
            for turn in range(20):
                writer, reader = (here, there) if turn % 2 else (there, here)
                offset = turn * 700
                writer[offset:offset + 900] = noise(900, turn)
                writer.flush()
                wait_until("the other mapping to follow", lambda: reader[:] == writer[:])
                assert_same(reader[offset:offset + 900], noise(900, turn))
            here[-4:] = b"last"  # Unmapping is enough.
    assert (c / "f").read_bytes()[-4:] == b"last"
