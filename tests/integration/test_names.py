"""Names and attributes: what one node changes, the others see at once."""

import errno
import os
import stat
import time

from support import NOBODY, as_user, assert_same, fails_with, in_parallel, noise, opened, snapshot
from testbed import run
from testbed.mounts import Mount, mounts_under


def test_each_volume_is_a_mount_of_its_own_on_every_node(bed):
    for node in bed.nodes:
        assert set(mounts_under(node.mount_root)) == {
            Mount(node.mount_root / name, "fuse.covol") for name in ("Volume1", "Volume2")}


def test_a_name_appears_and_goes_everywhere(views):
    a, b, c = views
    assert not (b / "f").exists() and os.listdir(c) == []
    (a / "f").write_text("one")
    assert (b / "f").read_text() == "one" and os.listdir(c) == ["f"]
    (b / "f").unlink()
    assert not (a / "f").exists() and os.listdir(c) == []
    (c / "f").mkdir()
    assert (a / "f").is_dir() and (b / "f").is_dir()
    (a / "f").rmdir()
    assert not (c / "f").exists()


def test_an_open_directory_shows_new_names(views):
    a, b, _ = views
    held = os.open(b, os.O_RDONLY)
    try:
        assert os.listdir(held) == []
        (a / "new").touch()
        assert os.listdir(held) == ["new"]
        assert os.stat("new", dir_fd=held).st_ino == (a / "new").stat().st_ino
    finally:
        os.close(held)


def test_rename_replaces_a_file_that_another_node_goes_on_reading(views):
    a, b, c = views
    (a / "current").write_text("old")
    (a / "draft").write_text("new")
    with opened(b / "current") as held:
        (a / "draft").rename(a / "current")
        assert (b / "current").read_text() == (c / "current").read_text() == "new"
        assert os.pread(held, 9, 0) == b"old"
    assert os.listdir(b) == ["current"]


def test_a_directory_moves_with_all_that_is_in_it(views):
    a, b, c = views
    (a / "from/inner").mkdir(parents=True)
    (a / "to").mkdir()
    (b / "from/inner/f").write_text("kept")
    (c / "from/inner").rename(c / "to/moved")
    for view in views:
        assert (view / "to/moved/f").read_text() == "kept"
        assert os.listdir(view / "from") == []
        assert [(view / name).stat().st_nlink for name in ("from", "to")] == [2, 3]


def test_impossible_changes_get_the_usual_errors(views):
    a, b, _ = views
    (a / "full/inner").mkdir(parents=True)
    (a / "empty").mkdir()
    (a / "file").touch()
    before = snapshot(a)
    for code, change in [
        (errno.EEXIST, lambda: (b / "file").touch(exist_ok=False)),
        (errno.EEXIST, lambda: (b / "file").mkdir()),
        (errno.ENOENT, lambda: (b / "absent").unlink()),
        (errno.ENOTEMPTY, lambda: (b / "full").rmdir()),
        (errno.ENOTEMPTY, lambda: (b / "empty").rename(b / "full")),
        (errno.EINVAL, lambda: (b / "full").rename(b / "full/inner/loop")),
        (errno.EISDIR, lambda: (b / "file").rename(b / "empty")),
        (errno.ENOTDIR, lambda: (b / "empty").rename(b / "file")),
        (errno.ENAMETOOLONG, lambda: (b / ("n" * 256)).touch()),
        (errno.EXDEV, lambda: (b / "file").rename(b.parents[1] / "Volume2/file")),
    ]:
        with fails_with(code):
            change()
    assert snapshot(a) == before


def test_hard_links_share_one_file(views):
    a, b, c = views
    (a / "one").write_text("first")
    os.link(b / "one", b / "two")
    assert (a / "one").stat().st_nlink == 2
    assert (a / "one").stat().st_ino == (c / "two").stat().st_ino
    (c / "two").write_text("second")
    assert (a / "one").read_text() == "second"
    (a / "one").unlink()
    assert (b / "two").stat().st_nlink == 1 and (b / "two").read_text() == "second"


def test_symbolic_links_keep_their_text(views):
    a, b, c = views
    (a / "file").write_text("through")
    (a / "short").symlink_to("file")
    (b / "long").symlink_to("../" + "x" * 4000)
    assert (c / "short").read_text() == "through"
    assert os.readlink(c / "long") == "../" + "x" * 4000
    assert (c / "long").lstat().st_size == 4003


def test_a_name_may_be_any_bytes(views):
    a, b, _ = views
    names = [b"n" * 255, b"with space", b"line\nbreak", b"\xff\xfe", "Gr\u00fc\u00dfe".encode(),
             b"case", b"CASE", b"...", b"'; DROP TABLE entries; --", b"1", b"01", b"1.0"]
    for name in names:
        (a / os.fsdecode(name)).write_bytes(name)
    assert sorted(os.listdir(bytes(b))) == sorted(names)
    assert [(b / os.fsdecode(name)).read_bytes() for name in names] == names


def test_a_large_directory_filled_by_all_lists_each_name_once(views):
    def fill(index, view):
        for number in range(300):
            os.mknod(view / f"{number}-from-{index}-{'x' * 100}")

    in_parallel(fill, views)
    expected = sorted(f"{n}-from-{i}-{'x' * 100}" for n in range(300) for i in range(3))
    for view in views:
        assert sorted(os.listdir(view)) == expected


def test_of_nodes_that_race_to_create_a_name_one_wins(views):
    def claim(_, view):
        won = []
        for number in range(40):
            try:
                os.close(os.open(view / str(number), os.O_CREAT | os.O_EXCL))
                won.append(number)
            except FileExistsError:
                pass
        return won

    assert sorted(sum(in_parallel(claim, views), [])) == list(range(40))


def test_nodes_that_race_to_open_or_create_a_name_all_get_the_same_file(views):
    def open_all(_, view):
        inodes = []
        for number in range(40):
            with opened(view / str(number)) as descriptor:
                inodes.append(os.fstat(descriptor).st_ino)
        return inodes

    first, second, third = in_parallel(open_all, views)
    assert first == second == third


def test_a_deleted_file_lives_until_its_last_holder_closes_it(views):
    a, b, c = views
    data = noise(100_000)
    with opened(a / "f") as first, opened(b / "f") as second:
        (c / "f").unlink()
        os.pwrite(first, data, 0)
        assert_same(os.pread(second, len(data), 0), data)
        assert os.fstat(second).st_nlink == 0 and os.listdir(a) == []


def test_mode_owner_and_times_show_through_a_held_descriptor(views):
    a, b, c = views
    with opened(b / "f") as held:
        os.fstat(held)
        (a / "f").chmod(0o2640)
        assert stat.S_IMODE(os.fstat(held).st_mode) == 0o2640
        os.chown(c / "f", 1234, 4_000_000_000)
        os.utime(a / "f", ns=(1_000_000_001, 4_102_444_800_123_456_789))
        status = os.fstat(held)
    assert (status.st_uid, status.st_gid) == (1234, 4_000_000_000)
    assert (status.st_atime_ns, status.st_mtime_ns) == (1_000_000_001, 4_102_444_800_123_456_789)


def test_changes_move_the_modification_time(views):
    a, b, c = views
    start = int(time.time())
    with opened(a / "f") as descriptor:
        for change, changed in [(lambda: os.write(descriptor, b"new"), "f"),
                                (lambda: os.pwrite(descriptor, b"N", 0), "f"),
                                (lambda: os.ftruncate(descriptor, 1), "f"),
                                (lambda: (a / "g").touch(), "."),
                                (lambda: (a / "g").unlink(), ".")]:
            os.utime(c / changed, (1, 1))
            assert (b / changed).stat().st_mtime == 1
            change()
            assert (b / changed).stat().st_mtime >= start


def test_a_time_that_is_set_after_a_write_stays(views):
    a, b, _ = views
    with opened(a / "f") as descriptor:
        os.write(descriptor, b"as cp -p does it")
        os.utime(descriptor, (5, 7))
        os.fsync(descriptor)
    assert (a / "f").stat().st_mtime == (b / "f").stat().st_mtime == 7


def test_permissions_bind_a_user_on_every_node(views):
    a, b, c = views
    (a / "f").write_text("text")
    for mode, group, allowed in [(0o644, 0, True), (0o600, 0, False), (0o640, 77, True),
                                 (0o640, 78, False)]:
        os.chown(a / "f", 0, group)
        (a / "f").chmod(mode)
        with as_user(NOBODY, NOBODY, [77]):
            if allowed:
                assert (b / "f").read_text() == "text"
            else:
                with fails_with(errno.EACCES):
                    (b / "f").read_text()
    with as_user(NOBODY, NOBODY):
        for code, change in [(errno.EACCES, lambda: (c / "f").write_text("mine")),
                             (errno.EACCES, lambda: (c / "f").unlink()),
                             (errno.EACCES, lambda: (c / "new").touch()),
                             (errno.EPERM, lambda: (c / "f").chmod(0o777)),
                             (errno.EPERM, lambda: os.chown(c / "f", NOBODY, NOBODY))]:
            with fails_with(code):
                change()


def test_new_files_belong_to_their_maker_and_to_a_setgid_folders_group(views):
    a, b, c = views
    a.chmod(0o1777)
    (a / "team").mkdir()
    os.chown(a / "team", 0, 77)
    (a / "team").chmod(0o2777)
    with as_user(1234, 5678):
        (b / "own").touch()
        (b / "team/inner").mkdir()
    own, inner = (c / "own").stat(), (c / "team/inner").stat()
    assert (own.st_uid, own.st_gid, stat.S_IMODE(own.st_mode)) == (1234, 5678, 0o644)
    assert (inner.st_uid, inner.st_gid, stat.S_IMODE(inner.st_mode)) == (1234, 77, 0o2755)
    with as_user(NOBODY, NOBODY), fails_with(errno.EPERM):
        (c / "own").unlink()


def test_a_users_write_takes_away_the_setuid_bit(views):
    a, b, c = views
    for name, mode in [("buffered", 0), ("direct", os.O_DIRECT)]:
        (a / name).touch()
        (a / name).chmod(0o4777)
        with as_user(NOBODY, NOBODY), opened(b / name, mode) as descriptor:
            os.write(descriptor, b"changed")
        assert stat.S_IMODE((c / name).stat().st_mode) == 0o777, name


def test_a_program_written_on_one_node_runs_on_another(views):
    a, b, _ = views
    run(["cp", "/bin/echo", a / "echo"])
    assert run([b / "echo", "hello"]).stdout == "hello\n"
