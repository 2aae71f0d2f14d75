"""Unmodified tools, each step on another node."""

import os
import stat

import pytest

from qemu import qemu_img, run_qemu_io
from space import used_bytes
from support import ONE_ORDER, assert_same, noise, opened, write_at
from testbed import MIB, run

pytestmark = ONE_ORDER


def make_tree(top):
    (top / "folder/empty").mkdir(parents=True)
    (top / "folder/file").write_bytes(noise(70_001))
    os.link(top / "folder/file", top / os.fsdecode(b"hard \xff\n"))
    (top / "soft").symlink_to("folder/file")
    os.mkfifo(top / "fifo")
    os.mknod(top / "device", stat.S_IFCHR | 0o600, os.makedev(1, 3))
    with opened(top / "sparse") as descriptor:
        write_at(descriptor, b"far", 20 * MIB)
    os.chown(top / "folder/file", 1234, 77)
    (top / "folder/file").chmod(0o6750)
    (top / "folder/empty").chmod(0o1777)
    os.setxattr(top / "folder/file", "user.key", noise(300))
    os.setxattr(top / "folder", "trusted.key", b"value")
    run(["setfacl", "--modify=user:1235:rw", top / "sparse"])
    run(["setfacl", "--default", "--modify=group:77:rwx", top / "folder"])
    for number, path in enumerate(top.rglob("*")):
        os.utime(path, ns=(0, 10**18 + number), follow_symlinks=False)


def describe(top):
    tree = {}
    for path in top.rglob("*"):
        status = path.lstat()
        xattrs = {name: os.getxattr(path, name, follow_symlinks=False)
                  for name in os.listxattr(path, follow_symlinks=False)}
        contents = None
        if stat.S_ISREG(status.st_mode):
            contents = hash(path.read_bytes()), status.st_nlink, used_bytes(path) < MIB
        elif stat.S_ISLNK(status.st_mode):
            contents = os.readlink(path)
        tree[path.relative_to(top)] = (oct(status.st_mode), status.st_uid, status.st_gid,
                                       status.st_rdev, status.st_mtime_ns, xattrs, contents)
    return tree


def test_rsync_keeps_everything(views, local):
    a, b, c = views
    make_tree(local / "tree")
    rsync = ["rsync", "-aHAX", "--sparse", "--numeric-ids", "--itemize-changes"]
    run([*rsync, f"{local}/tree/", a / "first"])
    run([*rsync, f"{b}/first/", c / "second"])
    assert describe(a / "second") == describe(local / "tree")
    assert run([*rsync, "--checksum", f"{local}/tree/", b / "second"]).stdout == ""


def test_tar_keeps_everything(views, local):
    a, b, c = views
    make_tree(local / "tree")
    tar = ["tar", "--format=posix", "--sparse", "--acls", "--xattrs", "--xattrs-include=*",
           "--numeric-owner"]
    source = local / "tree"
    for name, unpacker, reader in [("first", a, b), ("second", c, a)]:
        run([*tar, "-cf", reader / f"{name}.tar", "-C", source, "."])
        (unpacker / name).mkdir()
        run([*tar, "-xpf", unpacker / f"{name}.tar", "-C", unpacker / name])
        source = reader / name
    assert describe(source) == describe(local / "tree")
    run([*tar, "--compare", "-f", b / "first.tar", "-C", b / "second"])


@pytest.mark.parametrize("engine", [
    "libaio --direct=1 --iodepth=32", "io_uring --direct=1 --iodepth=32 --fallocate=none",
    "psync", "mmap --bsrange=4k-64k"], ids=lambda engine: engine.split()[0])
def test_fio_verifies_on_one_node_what_it_wrote_on_another(views, engine):
    def fio(view, *more):
        return run(["fio", "--name=job", f"--filename={view}/f", "--size=8M", "--rw=randwrite",
                    "--bsrange=512-64k", "--verify=crc32c", "--verify_state_save=0",
                    *f"--ioengine={engine}".split(), *more], check=False)

    for view, more in [(views[0], []), (views[1], ["--verify_only"])]:
        result = fio(view, *more)
        assert result.returncode == 0, result.stderr
    with opened(views[2] / "f") as descriptor:
        write_at(descriptor, bytes(MIB), 0)
    assert "verify" in fio(views[1], "--verify_only").stderr


@pytest.mark.parametrize("preallocation", ["off", "metadata", "falloc", "full"])
def test_qemu_img_creates_and_resizes(views, preallocation):
    a, b, c = views
    qemu_img("create", "-f", "qcow2", "-o", f"preallocation={preallocation}", a / "disk", "16M")
    run_qemu_io(c / "disk", ["--nocache"], ["write -P 1 15M 1M"])
    qemu_img("resize", f"--preallocation={preallocation}", b / "disk", "+16M")
    assert (used_bytes(c / "disk") >= 32 * MIB) == (preallocation in ("falloc", "full"))
    run_qemu_io(a / "disk", [], ["read -P 0 0 15M", "read -P 1 15M 1M", "read -P 0 16M 16M"])
    qemu_img("resize", "--shrink", c / "disk", "8M")
    assert "No errors" in qemu_img("check", b / "disk")
    assert used_bytes(a / "disk") < 9 * MIB


def test_qemu_img_converts_commits_and_compares(views, local):
    a, b, c = views
    model = bytearray(64 * MIB)
    for offset, length in [(0, 3 * MIB + 512), (40 * MIB + 1, 70_000), (64 * MIB - 1, 1)]:
        model[offset:offset + length] = noise(length, offset)
    (local / "raw").write_bytes(model)
    qemu_img("convert", "-O", "qcow2", "-t", "none", "-W", "-m", "16", local / "raw", a / "base")
    qemu_img("compare", local / "raw", b / "base")

    qemu_img("create", "-f", "qcow2", "-b", "base", "-F", "qcow2", b / "top")
    run_qemu_io(c / "top", ["--nocache"], ["write -P 7 2M 2M", "write -z 1M 512"])
    model[2 * MIB:4 * MIB], model[MIB:MIB + 512] = b"\7" * 2 * MIB, bytes(512)
    assert "mismatch" in run(["qemu-img", "compare", a / "top", a / "base"], check=False).stdout
    qemu_img("commit", a / "top")
    assert "No errors" in qemu_img("check", c / "base")

    qemu_img("convert", "-C", "-O", "raw", b / "base", b / "offloaded")
    qemu_img("convert", "-C", "-O", "raw", c / "offloaded", c / "again")
    assert_same((a / "again").read_bytes(), model)
    assert used_bytes(a / "again") < 8 * MIB
