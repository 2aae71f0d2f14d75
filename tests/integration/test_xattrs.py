"""Extended attributes and ACLs: what one node sets binds the others at once."""

import errno
import os
import stat

from support import (NOBODY, as_user, assert_same, fails_with, in_parallel, noise, opened,
                     permissions)
from testbed import KIB, run

ALICE, BOB, TEAM = 1234, 1235, 77


def xattrs(path):
    return {name: os.getxattr(path, name, follow_symlinks=False)
            for name in os.listxattr(path, follow_symlinks=False)}


def acl(path):
    return run(["getfacl", "--omit-header", "--numeric", "--no-effective", path]).stdout.split()


def may(user, path, flags, groups=()):
    with as_user(user, user, groups):
        try:
            os.close(os.open(path, flags))
        except PermissionError:
            return False
    return True


def test_an_attribute_appears_changes_and_goes_everywhere(views):
    a, b, c = views
    (a / "file").touch()
    (a / "folder").mkdir()
    for name in ("file", "folder"):
        assert xattrs(b / name) == xattrs(c / name) == {}
        for value in (b"one", b"", b"\0\xff" * 500):
            os.setxattr(a / name, "user.key", value)
            assert xattrs(b / name) == xattrs(c / name) == {"user.key": value}
        os.removexattr(b / name, "user.key")
        assert xattrs(a / name) == {}
        for call in (os.getxattr, os.removexattr):
            with fails_with(errno.ENODATA):
                call(c / name, "user.key")


def test_attributes_stay_with_the_file_and_not_its_name(views):
    a, b, c = views
    expected = {"user.\udcff 'a'": b"1", "user.Key": b"2", "user.key": b"3",
                "trusted.libvirt.security.dac": b"+0:+0", "security.covol": b"label\0"}
    with opened(a / "f") as held:
        for name, value in expected.items():
            os.setxattr(b / "f", name, value)
        os.link(c / "f", c / "link")
        (c / "f").rename(c / "moved")
        assert xattrs(a / "link") == xattrs(b / "moved") == expected
        for name in ("link", "moved"):
            (c / name).unlink()
        assert os.getxattr(held, "user.key") == b"3"
    (a / "f").symlink_to("nowhere")
    assert xattrs(b / "f") == {}
    os.setxattr(b / "f", "trusted.key", b"own", follow_symlinks=False)
    assert xattrs(c / "f") == {"trusted.key": b"own"}


def test_setting_an_attribute_moves_only_the_change_time(views):
    a, b, _ = views
    (a / "f").touch()
    before = (b / "f").stat()
    os.setxattr(a / "f", "user.key", b"value")
    after = (b / "f").stat()
    assert after.st_ctime_ns > before.st_ctime_ns and after.st_mtime_ns == before.st_mtime_ns


def test_of_nodes_that_race_to_create_an_attribute_one_wins(views):
    with fails_with(errno.ENODATA):
        os.setxattr(views[1], "user.0", b"", os.XATTR_REPLACE)

    def claim(index, view):
        won = {}
        for name in (f"user.{number}" for number in range(30)):
            try:
                os.setxattr(view, name, b"%d" % index, os.XATTR_CREATE)
                won[name] = b"%d" % index
            except FileExistsError:
                pass
        return list(won.items())

    assert sorted(sum(in_parallel(claim, views), [])) == sorted(xattrs(views[2]).items())
    os.setxattr(views[1], "user.0", b"new", os.XATTR_REPLACE)
    assert os.getxattr(views[0], "user.0") == b"new"


def test_attributes_reach_their_limits_and_no_further(views):
    a, b, _ = views
    longest = "user.".ljust(255, "n")
    os.setxattr(a, longest, noise(64 * KIB))
    os.setxattr(a, "user.second", noise(64 * KIB, 1))
    for code, name, value in [(errno.ERANGE, longest + "n", b""),
                              (errno.E2BIG, "user.second", bytes(64 * KIB + 1)),
                              (errno.ENOSPC, "user.third", b"x"),
                              (errno.EOPNOTSUPP, "unknown.namespace", b"")]:
        with fails_with(code):
            os.setxattr(b, name, value)
    assert sorted(os.listxattr(b)) == [longest, "user.second"]
    assert_same(os.getxattr(b, longest), noise(64 * KIB))
    os.setxattr(b, "user.second", noise(64 * KIB - 1, 2))
    os.setxattr(b, "user.third", b"x")
    assert_same(os.getxattr(a, "user.second"), noise(64 * KIB - 1, 2))


def test_a_file_takes_no_more_names_than_linux_can_list(views):
    a, b, _ = views
    names = [f"user.{number:03}".ljust(255, "n") for number in range(256)]
    for name in names:
        os.setxattr(a, name, b"")
    with fails_with(errno.ENOSPC):
        os.setxattr(a, "user.x", b"")
    assert sorted(os.listxattr(b)) == names


def test_attributes_are_guarded_from_users(views):
    a, b, _ = views
    for name, mode in [("open", 0o666), ("readable", 0o644), ("secret", 0o600)]:
        (a / name).touch()
        (a / name).chmod(mode)
        os.setxattr(a / name, "user.key", b"value")
        os.setxattr(a / name, "trusted.key", b"value")
    with as_user(NOBODY, NOBODY):
        os.setxattr(b / "open", "user.mine", b"")
        assert xattrs(b / "readable") == {"user.key": b"value"}
        for code, call in [(errno.EACCES, lambda: os.getxattr(b / "secret", "user.key")),
                           (errno.EACCES, lambda: os.setxattr(b / "readable", "user.key", b"")),
                           (errno.EACCES, lambda: os.removexattr(b / "readable", "user.key")),
                           (errno.ENODATA, lambda: os.getxattr(b / "open", "trusted.key")),
                           (errno.EPERM, lambda: os.setxattr(b / "open", "trusted.key", b"")),
                           (errno.EPERM, lambda: os.setxattr(b / "open", "security.key", b""))]:
            with fails_with(code):
                call()


def test_a_write_or_a_new_owner_takes_away_a_files_capabilities(views):
    a, b, c = views
    raw_sockets = (0x02000001).to_bytes(4, "little") + (1 << 13).to_bytes(16, "little")
    with opened(b / "f") as buffered, opened(b / "f", os.O_DIRECT) as direct:
        for change in (lambda: os.write(buffered, b"new"), lambda: os.write(direct, bytes(4096)),
                       lambda: os.ftruncate(buffered, 1), lambda: os.fchown(buffered, ALICE, -1)):
            os.write(buffered, b"old")
            os.setxattr(a / "f", "security.capability", raw_sockets)
            assert list(xattrs(c / "f")) == ["security.capability"]
            change()
            assert xattrs(c / "f") == {}


def test_an_acl_gives_and_takes_access_on_every_node(views):
    a, b, c = views
    (a / "f").touch(0o600)
    for change, alice, team in [
        ([f"--modify=user:{ALICE}:r"], "r", ""),
        ([f"--modify=user:{ALICE}:rw,group:{TEAM}:r"], "rw", "r"),
        (["--modify=mask::r"], "r", "r"),
        ([f"--modify=user:{ALICE}:-,other::r"], "", "r"),
        (["--remove-all"], "r", "r"),
    ]:
        run(["setfacl", *change, a / "f"])
        for view in (b, c, a):
            for letter, flags in [("r", os.O_RDONLY), ("w", os.O_WRONLY)]:
                assert may(ALICE, view / "f", flags) == (letter in alice), change
                assert may(BOB, view / "f", flags, [TEAM]) == (letter in team), change


def test_an_acl_and_the_mode_follow_each_other(views):
    a, b, c = views
    (a / "f").touch()
    run(["setfacl", f"--set=user::rwx,user:{ALICE}:rw,group::r,other::-", a / "f"])
    assert permissions(b / "f") == 0o760 and may(ALICE, c / "f", os.O_WRONLY)
    (b / "f").chmod(0o441)
    assert acl(c / "f") == ["user::r--", f"user:{ALICE}:rw-", "group::r--", "mask::r--",
                            "other::--x"]
    assert not may(ALICE, c / "f", os.O_WRONLY)
    run(["setfacl", "--set=user::rw,group::w,other::r", c / "f"])  # No more than a mode says.
    assert permissions(a / "f") == 0o624 and xattrs(a / "f") == {}


def test_a_default_acl_is_inherited_and_overrides_the_umask(views):
    a, b, c = views
    run(["setfacl", "--default", f"--set=user::rwx,user:{ALICE}:rwx,group::rx,other::rwx", a])
    (b / "file").touch(0o666)
    (b / "folder").mkdir(0o750)
    os.mkfifo(b / "fifo", 0o662)
    (b / "link").symlink_to("file")
    assert [permissions(c / name) for name in ("file", "folder", "fifo")] == [0o666, 0o750, 0o662]
    assert acl(c / "file") == ["user::rw-", f"user:{ALICE}:rwx", "group::r-x", "mask::rw-",
                               "other::rw-"]
    assert xattrs(c / "folder")["system.posix_acl_default"] == xattrs(a)["system.posix_acl_default"]
    assert xattrs(c / "link") == {}
    run(["setfacl", "--remove-default", a])
    (b / "later").touch(0o666)
    assert permissions(c / "later") == 0o644 and xattrs(c / "later") == {}


def test_only_its_owner_sets_an_acl_and_an_outsider_loses_the_setgid_bit(views):
    a, b, c = views
    (a / "f").touch()
    run(["setfacl", f"--modify=user:{BOB}:rwx", a / "f"])
    name = "system.posix_acl_access"
    value = os.getxattr(a / "f", name)
    os.chown(a / "f", ALICE, TEAM)
    with as_user(BOB, BOB), fails_with(errno.EPERM):
        os.setxattr(b / "f", name, value)
    with fails_with(errno.EINVAL):
        os.setxattr(b / "f", name, value[:-3])
    for user, groups, kept in [(0, [], True), (ALICE, [TEAM], True), (ALICE, [], False)]:
        (a / "f").chmod(0o2775)
        with as_user(user, user, groups):
            os.setxattr(b / "f", name, value)
        assert bool(permissions(c / "f") & stat.S_ISGID) == kept, (user, groups)


def test_attributes_and_acls_outlive_all_the_nodes(new_bed):
    bed = new_bed(nodes=2)
    a, b = (node.mount_root / "Volume1/f" for node in bed.nodes)
    b.touch(0o600)
    os.setxattr(b, "user.key", noise(10_000))
    run(["setfacl", f"--modify=user:{ALICE}:r", b])
    bed.kill(*bed.nodes)
    bed.start(*bed.nodes)
    assert_same(os.getxattr(a, "user.key"), noise(10_000))
    assert may(ALICE, a, os.O_RDONLY) and not may(BOB, a, os.O_RDONLY)
