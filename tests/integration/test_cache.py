"""The read cache: its settings, its hits, and that it never shows old data."""

import contextlib
import itertools
import os
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import (assert_same, keep_descriptors_to_this_thread, mentions, noise, non_owners,
                     opened, refusal, write_at, write_durably)
from testbed import KIB, MIB, Options, run, wait_until

FILE_BYTES = 4 * MIB
CHUNK_BYTES = 64 * KIB
_numbers = itertools.count()


@pytest.fixture
def cached(shared_bed):
    """The owner and another node, each with an empty cache of 16 MiB for its one volume."""
    bed = shared_bed(Options(nodes=2))
    owner, [member] = bed.owner("Volume1"), non_owners(bed)
    for size in ("0", "16M"):
        owner.covol("cluster", "set", "cache_size", size)
    for node in bed.nodes:
        await_size(node, 16 * MIB)
    return owner, member


def cache(node, volume="Volume1"):
    return {key: float(value) for key, value in node.state_of(volume)["cache"].items()}


def await_size(node, size_bytes, volume="Volume1"):
    wait_until(f"a cache of {size_bytes} bytes",
               lambda: cache(node, volume)["size_bytes"] == size_bytes)


def new_file(writer, data):
    name = f"Volume1/cached{next(_numbers)}"
    write_durably(writer.mount_root / name, data, os.O_DIRECT)
    return name


@contextlib.contextmanager
def reading(node, name):
    """Gives a function that reads the whole file, past the kernel's cache."""
    descriptor = os.open(node.mount_root / name, os.O_RDONLY | os.O_DIRECT)

    def read():
        chunks = (os.pread(descriptor, CHUNK_BYTES, at) for at in itertools.count(0, CHUNK_BYTES))
        return b"".join(itertools.takewhile(bool, chunks))

    try:
        yield read
    finally:
        os.close(descriptor)


def received_for(node, read, expected):
    """The bytes that reach the node, on any cable, while it reads."""
    def so_far():
        return sum(traffic.received_bytes for traffic in node.traffic().values())

    before = so_far()
    data = read()
    received = so_far() - before
    assert_same(data, expected)
    return received


def assert_second_read_stays_on(node, read, expected):
    """Heartbeats go on meanwhile, so the cables are never quite silent."""
    assert received_for(node, read, expected) >= len(expected)
    before = cache(node)
    assert received_for(node, read, expected) < len(expected) / 4
    after = cache(node)
    assert after["hits"] - before["hits"] >= len(expected) / CHUNK_BYTES
    assert after["misses"] - before["misses"] <= 1  # For the end of the file.


def test_there_is_no_cache_until_it_is_given_a_size(bed):
    data = noise(FILE_BYTES)
    writer, node, _ = bed.nodes
    with reading(node, new_file(writer, data)) as read:
        for _ in range(2):
            assert received_for(node, read, data) >= FILE_BYTES
    assert cache(node) == dict(size_bytes=0, used_bytes=0, hits=0, misses=0, hit_rate=0)
    assert "HIT RATE" not in node.covol("volume", "state").stdout


def test_a_second_read_is_a_hit_and_causes_no_traffic(cached):
    owner, member = cached
    data = noise(FILE_BYTES)
    with reading(member, new_file(owner, data)) as read:
        assert_second_read_stays_on(member, read, data)
    figures = cache(member)
    assert FILE_BYTES <= figures["used_bytes"] <= 16 * MIB
    assert figures["hit_rate"] == pytest.approx(
        figures["hits"] / (figures["hits"] + figures["misses"]))
    assert re.search(rf"^Volume1 +{member.name} +16 MiB .* {figures['hits']:.0f} +"
                     rf"{figures['misses']:.0f} +{figures['hit_rate']:.1%}$",
                     owner.covol("volume", "state").stdout, re.MULTILINE)


@contextlib.contextmanager
def route(owner, member, mode):
    if mode == "FILE_REDIRECTED":
        owner.covol("volume", "redirect", "Volume1", "on")
    elif mode == "BLOCK_REDIRECTED":
        member.cut("storage")
    member.await_mode("Volume1", mode)
    yield
    owner.covol("volume", "redirect", "Volume1", "off")
    member.heal("storage")
    member.await_mode("Volume1", "DIRECT")


@pytest.mark.parametrize("mode", ["DIRECT", "FILE_REDIRECTED", "BLOCK_REDIRECTED"])
def test_on_every_route_reads_hit_and_every_change_shows(cached, mode):
    owner, member = cached
    model = bytearray(noise(FILE_BYTES))
    name = new_file(owner, model)

    def overwrite(file, path, seed):
        for offset, length in [(seed * 4096, 8192), (MIB + 100, 5000), (len(model) - 10, 300)]:
            model[offset:offset + length] = data = noise(length, seed)
            write_at(file, data, offset)

    def shrink_and_grow(file, path, seed):
        os.ftruncate(file, len(model) - 70_001)
        os.ftruncate(file, len(model))
        model[-70_001:] = bytes(70_001)
        write_at(file, noise(9000, seed), len(model))
        model.extend(noise(9000, seed))

    def punch(file, path, seed):
        offset = 2 * MIB + seed * 100_003
        run(["fallocate", "--punch-hole", f"--offset={offset}", "--length=90000", path])
        model[offset:offset + 90000] = bytes(90000)

    with route(owner, member, mode), reading(member, name) as read:
        assert_second_read_stays_on(member, read, model)
        changes = itertools.product([owner, member], [overwrite, shrink_and_grow, punch])
        for seed, (writer, change) in enumerate(changes, 1):
            with opened(writer.mount_root / name, os.O_DIRECT) as file:
                change(file, writer.mount_root / name, seed)
                for _ in range(2):
                    assert_same(read(), model)


def test_what_is_read_often_survives_a_scan(cached):
    owner, member = cached
    hot, bulk = noise(2 * MIB), noise(MIB, 1) * 48
    with reading(member, new_file(owner, hot)) as read:
        assert_second_read_stays_on(member, read, hot)
        with reading(member, new_file(owner, bulk)) as scan:
            assert_same(scan(), bulk)
        assert cache(member)["used_bytes"] <= 16 * MIB
        assert received_for(member, read, hot) < len(hot) / 4


def test_the_cache_is_resized_and_switched_under_load(cached):
    owner, member = cached
    model = bytearray(noise(FILE_BYTES))
    name, stopping = new_file(owner, model), threading.Event()

    def work():
        keep_descriptors_to_this_thread()
        dice = random.Random(1)
        with (opened(owner.mount_root / name, os.O_DIRECT) as first,
              opened(member.mount_root / name, os.O_DIRECT) as second):
            while not stopping.is_set():
                offset = dice.randrange(FILE_BYTES - CHUNK_BYTES)
                for file in (first, second) * 2:
                    assert_same(os.pread(file, CHUNK_BYTES, offset),
                                model[offset:offset + CHUNK_BYTES])
                model[offset:offset + 5000] = data = dice.randbytes(5000)
                write_at(first, data, offset)
                assert os.pread(first, 5000, offset) == os.pread(second, 5000, offset) == data

    volume = ["volume", "set", "Volume1"]
    with ThreadPoolExecutor(1) as pool:
        load = pool.submit(work)
        try:
            for words, size_bytes in [(["cluster", "set", "cache_size", "1M"], MIB),
                                      ([*volume, "cache", "off"], 0),
                                      ([*volume, "cache", "on"], MIB),
                                      ([*volume, "cache_size", "8M"], 8 * MIB),
                                      ([*volume, "cache_size", "auto"], MIB),
                                      (["cluster", "set", "cache_size", "0"], 0),
                                      (["cluster", "set", "cache_size", "32M"], 32 * MIB)]:
                member.covol(*words)
                for node in cached:
                    await_size(node, size_bytes)
                    assert cache(node)["used_bytes"] <= size_bytes
                for count in ("hits", "misses") if size_bytes else ():
                    goal = cache(member)[count] + 10
                    wait_until(count, lambda: load.done() or cache(member)[count] >= goal)
        finally:
            stopping.set()
        load.result()


def test_volumes_share_the_cache_and_keep_their_settings(new_bed):
    bed = new_bed(nodes=2, volumes=2, spare_luns=1)
    asked, node = bed.nodes

    def await_sizes(*mebibytes):
        for number, size in enumerate(mebibytes, 1):
            await_size(node, size * MIB, f"Volume{number}")

    asked.covol("cluster", "set", "cache_size", "60M")
    await_sizes(30, 30)
    asked.covol("volume", "create", "Volume3", "--lun", bed.target.luns[-1].id)
    node.await_mounts(["Volume3"])
    await_sizes(20, 20, 20)
    asked.covol("volume", "set", "Volume1", "cache_size", "100 MiB")
    await_sizes(100, 30, 30)
    bed.stop(node)
    assert asked.covol("volume", "set", "Volume2", "cache", "off").stdout == (
        "cache of Volume2 is off.\n")
    bed.start(node)
    await_sizes(100, 0, 60)

    settings = node.query("volume", "settings", "Volume1")["settings"]
    assert [(s["key"], s["value"], s["default_value"]) for s in settings] == [
        ("cache", "on", "on"), ("cache_size", "100M", "auto"), ("unmap", "off", "off")]
    assert mentions(node.covol("events", "--volume", "Volume2").stdout, "set cache to off")
    assert mentions(refusal(node, "volume", "set", "Volume1", "cache", "maybe"), "on or off")


def test_a_smaller_cache_gives_its_memory_back(cached):
    owner, member = cached

    def resident_bytes():
        status = Path(f"/proc/{member.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1]) * KIB

    owner.covol("cluster", "set", "cache_size", "128M")
    await_size(member, 128 * MIB)
    with reading(member, new_file(owner, noise(MIB) * 64)) as read:
        read()
        assert cache(member)["used_bytes"] >= 64 * MIB
        full = resident_bytes()
        owner.covol("cluster", "set", "cache_size", "4M")
        wait_until("the memory", lambda: resident_bytes() < full - 48 * MIB)
