"""What the kernel's side of a mount adds: flags, races and mapped pages."""

import ctypes
import ctypes.util
import errno
import mmap
import os
import stat
import struct

from support import (NOBODY, RENAME_EXCHANGE, RENAME_NOREPLACE, RENAME_WHITEOUT, as_user,
                     assert_same, fails_with, in_parallel, noise, opened, rename, write_at)
from testbed import MIB


def read_asynchronously(descriptor, size, offset):
    """One read through libaio, as QEMU's aio=native makes them."""
    libaio = ctypes.CDLL(ctypes.util.find_library("aio"))
    context = ctypes.c_void_p()
    assert libaio.io_setup(1, ctypes.byref(context)) == 0
    data = ctypes.create_string_buffer(size)
    request = ctypes.create_string_buffer(
        struct.pack("<16xHHIQQq16x", 0, 0, descriptor, ctypes.addressof(data), size, offset))
    event = (ctypes.c_int64 * 4)()
    requests = (ctypes.c_void_p * 1)(ctypes.addressof(request))
    assert libaio.io_submit(context, ctypes.c_long(1), requests) == 1
    assert libaio.io_getevents(context, ctypes.c_long(1), ctypes.c_long(1), event, None) == 1
    libaio.io_destroy(context)
    assert event[2] >= 0
    return data.raw[:event[2]]


def test_an_asynchronous_read_sees_growth_on_another_node(views):
    a, b, _ = views
    with opened(a / "f") as writer, opened(b / "f", os.O_DIRECT) as reader:
        for block in range(3):
            write_at(writer, noise(4096, block), block * 4096)
            assert_same(read_asynchronously(reader, 8192, block * 4096), noise(4096, block))
        write_at(writer, b"!", 3 * 4096)
        assert (b / "f").read_bytes()[-2:] == noise(4096, 2)[-1:] + b"!"


def test_a_cached_read_is_never_short_of_a_write_that_has_returned(views):
    data = noise(1500 * 100)
    written = 0

    def work(index, descriptor):
        nonlocal written
        while written < len(data):
            if index == 0:
                write_at(descriptor, data[written:written + 100], written)
                written += 100
            elif end := written:
                assert_same(os.pread(descriptor, 100, end - 100), data[end - 100:end])

    with opened(views[0] / "f") as a, opened(views[1] / "f") as b, opened(views[2] / "f") as c:
        in_parallel(work, [a, b, b, c])


def test_rename_honours_its_flags(views):
    a, b, c = views
    (a / "one").write_text("1")
    (a / "two").write_text("2")
    with fails_with(errno.EEXIST):
        rename(b / "one", b / "two", RENAME_NOREPLACE)
    with fails_with(errno.EINVAL):
        rename(b / "one", b / "two", RENAME_WHITEOUT)
    rename(b / "one", b / "two", RENAME_EXCHANGE)
    rename(b / "two", b / "three", RENAME_NOREPLACE)
    assert {path.name: path.read_text() for path in c.iterdir()} == {"one": "2", "three": "1"}


def test_special_files_are_stored_but_devices_do_not_open(views):
    a, b, _ = views
    os.mkfifo(a / "fifo")
    os.mknod(a / "null", stat.S_IFCHR | 0o666, os.makedev(1, 3))
    assert (b / "fifo").is_fifo()
    assert (b / "null").stat().st_rdev == os.makedev(1, 3)
    with fails_with(errno.EACCES):
        os.open(b / "null", os.O_RDONLY)


def test_a_users_append_takes_away_the_set_id_bits(views):
    a, b, c = views
    (a / "f").touch()
    (a / "f").chmod(0o6777)
    with as_user(NOBODY, NOBODY), opened(b / "f", os.O_APPEND) as descriptor:
        os.write(descriptor, b"changed")
    assert stat.S_IMODE((c / "f").stat().st_mode) == 0o777


def test_losing_the_race_to_create_a_file_gives_no_access_to_it(views):
    views[0].chmod(0o777)

    def create_unwritable(_, view):
        made = []
        for number in range(60):
            try:
                os.close(os.open(view / str(number), os.O_WRONLY | os.O_CREAT, 0o400))
                made.append(number)
            except PermissionError:
                pass
        return made

    with as_user(NOBODY, NOBODY):
        assert sorted(sum(in_parallel(create_unwritable, views), [])) == list(range(60))


def test_mapped_pages_that_are_dirty_survive_a_write_from_elsewhere(views):
    a, b, c = views
    model = bytearray(noise(2 * MIB))
    (a / "f").write_bytes(model)
    with opened(a / "f") as here, mmap.mmap(here, 0) as pages, opened(b / "f") as elsewhere:
        pages[:5] = model[:5] = b"dirty"
        for offset in 100, MIB:
            write_at(elsewhere, b"other", offset)
            model[offset:offset + 5] = b"other"
        pages.flush()
        assert_same((c / "f").read_bytes(), model)


def test_a_file_can_be_truncated_under_a_dirty_mapping(views):
    a, b, _ = views
    with opened(a / "f") as descriptor:
        os.ftruncate(descriptor, MIB)
        with mmap.mmap(descriptor, 0) as pages:
            pages[:10] = b"mapped cut"
            os.ftruncate(descriptor, 6)
    assert (b / "f").read_bytes() == b"mapped"


def test_an_open_fifo_outlives_its_name(views):
    os.mkfifo(views[0] / "fifo")
    with opened(views[0] / "fifo") as descriptor:
        (views[1] / "fifo").unlink()
        status = os.fstat(descriptor)
    assert (stat.S_ISFIFO(status.st_mode), status.st_nlink) == (True, 0)


def test_an_append_shows_in_the_same_nodes_cache(views):
    a, b, _ = views
    (a / "f").write_bytes(b"start")
    with opened(a / "f") as reader, opened(a / "f", os.O_APPEND) as appender:
        assert os.pread(reader, 99, 0) == b"start"
        with opened(b / "f", os.O_APPEND) as elsewhere:
            os.write(elsewhere, b" far")
        os.write(appender, b" near")
        assert os.pread(reader, 99, 0) == b"start far near"
