"""What QEMU assumes of a file system, as docs/qemu.md lists it."""

import fcntl
import json
import os
import random
import re
import struct
from pathlib import Path

import pytest

from faults import VOLUME, cast
from qemu import qemu_img, qemu_io, run_qemu_io
from space import BLOCK, used_bytes
from support import MODES, assert_same, noise, non_owners, opened, write_at, write_durably
from testbed import KIB, MIB, Options, run

XFS_IOC_DIOINFO = 0x800C581E
DIRECT = ["--nocache", "--aio=native"]
IO_MODES = [(cache, aio) for aio in ("threads", "native", "io_uring")
            for cache in ("none", "directsync", "writeback", "writethrough", "unsafe")
            if aio != "native" or cache in ("none", "directsync")]


@pytest.fixture(params=[512, 4096], ids="sectors of {}".format)
def members(request, shared_bed):
    """The volume as two nodes see it, neither of which is its owner."""
    bed = shared_bed(Options(sector_bytes=request.param))
    return [node.mount_root / VOLUME for node in non_owners(bed)]


def is_locked_against(image, *options):
    result = run(["qemu-io", "-f", "qcow2", *options, "--cmd=length", image], check=False)
    assert result.returncode == 0 or "Is another process using the image" in result.stderr, result
    return result.returncode != 0


def test_an_image_cannot_be_started_twice(views):
    a, b, c = views
    qemu_img("create", "-f", "qcow2", a / "disk", "1G")
    with qemu_io(a / "disk", "-f", "qcow2", *DIRECT) as guest:
        assert [is_locked_against(view / "disk") for view in views] == [True] * 3
        assert is_locked_against(b / "disk", "-r") and not is_locked_against(b / "disk", "-r", "-U")
        guest.do("reopen -r")
        assert is_locked_against(b / "disk") and not is_locked_against(b / "disk", "-r")
        guest.do("reopen -w", "write 0 64k")
        assert is_locked_against(c / "disk", "-r")
        guest.process.kill()
        guest.process.wait()
        assert not is_locked_against(c / "disk")


def test_guests_on_all_nodes_share_a_base_image_that_nobody_may_change(views):
    a, b, c = views
    qemu_img("create", "-f", "qcow2", a / "base", "1G")
    run_qemu_io(a / "base", ["-f", "qcow2"], ["write -P 9 0 1M"])
    for name in ("one", "two"):
        qemu_img("create", "-f", "qcow2", "-b", "base", "-F", "qcow2", c / name)
    with qemu_io(a / "one", *DIRECT) as one, qemu_io(b / "two", *DIRECT) as two:
        one.do("write -P 1 512 512", "read -P 9 1k 1000k")
        two.do("read -P 9 0 1M")
        assert is_locked_against(c / "base")


def test_the_alignment_is_given_alike_for_data_holes_and_empty_files(members):
    with opened(members[0] / "probed", os.O_DIRECT) as descriptor:
        for change in (lambda: None, lambda: os.ftruncate(descriptor, MIB),
                       lambda: write_at(descriptor, noise(BLOCK), 0)):
            change()
            answer = fcntl.ioctl(descriptor, XFS_IOC_DIOINFO, bytes(12))
            memory, least, most = struct.unpack("III", answer)
            assert (memory, least) == (512, 512) and most >= MIB


def test_qemu_does_not_pad_a_write_of_512_bytes(members):
    write_durably(members[0] / "padded", noise(MIB))
    with qemu_io(members[0] / "padded", "-f", "raw", "--nocache", "--aio=threads") as guest:

        def written_bytes():
            counts = Path(f"/proc/{guest.process.pid}/io").read_text()
            return int(re.search(r"wchar: (\d+)", counts)[1])

        before = written_bytes()
        guest.do(*(f"write -q {number * BLOCK + 512} 512" for number in range(50)))
        assert 50 * 512 <= written_bytes() - before < 50 * 1024


@pytest.mark.parametrize("kind", ["raw", "qcow2"])
def test_writes_of_512_bytes_work_in_every_cache_and_aio_mode(members, kind):
    name, checks = f"modes.{kind}", []
    qemu_img("create", "-f", kind, members[0] / name, "64M")
    for turn, (cache, aio) in enumerate(IO_MODES):
        # Beside the other modes' sectors, and in a block of its own.
        places = [f"-P {turn + 1} {offset} 512" for offset in (512 * turn, MIB * (turn + 1) + 1536)]
        checks += [f"read -q {place}" for place in places]
        run_qemu_io(members[turn % 2] / name, ["-f", kind, f"--cache={cache}", f"--aio={aio}"],
                    [f"write -q {place}" for place in places] + checks)
    run_qemu_io(members[0] / name, ["-f", kind], [*checks, "read -P 0 1M 1536"])


@pytest.mark.parametrize("kind, preallocation", [
    ("raw", "off"), ("raw", "falloc"), ("qcow2", "off"), ("qcow2", "metadata")])
def test_sectors_of_new_blocks_written_at_depth_64_all_arrive(members, local, kind, preallocation):
    image = members[0] / f"deep.{kind}.{preallocation}"
    qemu_img("create", "-f", kind, "-o", f"preallocation={preallocation}", image, "8M")
    chance, model, commands = random.Random(1), bytearray(8 * MIB), []
    for edge in range(MIB, 8 * MIB, MIB):
        # Single sectors, and pieces that cross the edges of blocks and of a window.
        offset, batch = edge - 35 * 512, []
        for pattern in range(1, 65):
            length = 512 * (1 if edge // MIB % 2 else chance.choice([1, 2, 3, 9]))
            batch.append(f"aio_write -q -P {pattern} {offset} {length}")
            model[offset:offset + length] = bytes([pattern]) * length
            offset += length
        commands += [*chance.sample(batch, len(batch)), "aio_flush"]
    run_qemu_io(image, ["-f", kind, *DIRECT], commands)
    qemu_img("convert", "-f", kind, members[1] / image.name, local / "copy")
    assert_same((local / "copy").read_bytes(), model)


def test_qemu_zeroes_and_discards_without_writing(views):
    a, b, _ = views
    model = bytearray(noise(8 * MIB))
    write_durably(a / "disk", model)
    with qemu_io(a / "disk", "-f", "raw", *DIRECT, "--discard=unmap") as guest:
        for command, offset, length, freed in [
            ("write -z", 512, 512, 0), ("write -z", 7680, MIB + 1024, 0),
            ("write -z -u -n", 2 * MIB - 512, MIB + 1024, MIB), ("discard", 4 * MIB, MIB, MIB),
        ]:
            before = used_bytes(b / "disk")
            guest.do(f"{command} {offset} {length}")
            model[offset:offset + length] = bytes(length)
            assert before - used_bytes(b / "disk") == freed, command
            assert_same((b / "disk").read_bytes(), model)
    assert json.loads(qemu_img("info", "--output=json", b / "disk"))["actual-size"] == 6 * MIB


@MODES
def test_copies_made_at_once_hold_writes_that_were_not_synced(views, local, mode):
    a, b, _ = views
    model = bytearray(16 * MIB)
    with opened(a / "disk", mode) as descriptor:
        os.ftruncate(descriptor, len(model))
        for turn, command in enumerate([
            ["cp", a / "disk"], ["cp", b / "disk"], ["qemu-img", "convert", "-U", a / "disk"],
            ["qemu-img", "convert", "-U", b / "disk"],
        ]):
            offset = (turn + 1) * (3 * MIB + 700)
            model[offset:offset + 5000] = noise(5000, turn)
            write_at(descriptor, noise(5000, turn), offset)
            run([*command, local / str(turn)])
            assert_same((local / str(turn)).read_bytes(), model)
        extents = json.loads(qemu_img("map", "-f", "raw", "--output=json", b / "disk"))
    assert sum(extent["length"] for extent in extents if extent["data"]) == 4 * 2 * BLOCK


@pytest.mark.parametrize("cache", ["none", "writeback"])
def test_a_destination_that_opened_the_image_early_sees_the_last_writes(views, cache):
    a, b, _ = views
    write_durably(a / "disk", bytes(MIB))
    options = ["--image-opts", f"--cache={cache}"]
    with qemu_io(f"driver=file,locking=off,filename={a}/disk", *options) as here, \
            qemu_io(f"driver=file,locking=off,filename={b}/disk", *options) as there:
        for turn in range(10):
            source, destination = (here, there) if turn % 2 else (there, here)
            destination.do(f"read -P {turn} 512 300k")
            source.do(f"write -P {turn + 1} 512 300k")
            destination.do(f"read -P {turn + 1} 512 300k")


def test_a_takeover_costs_a_guest_no_lock_no_flush_and_no_way_of_zeroing(new_bed):
    bed = new_bed()
    owner, (node, other) = cast(bed, "owner")
    here, there = (each.mount_root / VOLUME / "disk" for each in (node, other))
    qemu_img("create", "-f", "qcow2", here, "1G")
    with qemu_io(here, "-f", "qcow2", "--cache=writeback", "--discard=unmap") as guest:
        guest.do("write -P 1 0 8M", "flush", "write -P 2 100M 1M")
        before = used_bytes(here)
        bed.kill(owner)
        guest.do("discard 0 4M", "flush")
        assert used_bytes(here) <= before - 4 * MIB + 256 * KIB
        assert is_locked_against(there)
        guest.do("write -P 3 200M 1M", "flush")
        bed.kill(node)
    run_qemu_io(there, ["-f", "qcow2"], ["read -P 0 0 4M", "read -P 1 4M 4M", "read -P 2 100M 1M",
                                         "read -P 3 200M 1M"])
    qemu_img("check", there)
