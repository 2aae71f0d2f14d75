"""Programs that keep a disk busy through one front end, and check all that they have written."""

import contextlib
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import nbd

import vhost
from support import assert_same, keep_descriptors_to_this_thread, noise, write_at
from testbed import KIB, MIB, wait_until

SIZE_BYTES = 64 * MIB
BLOCK = 4 * KIB
DEPTH = 8


def make_disk(path):
    path.touch()
    os.truncate(path, SIZE_BYTES)
    return path


class Scribe:
    """Writes a few blocks at a time, mostly to holes, and reads earlier ones. It never flushes."""

    def __init__(self, initializer=None):
        self.expected = {}
        self.rounds = 0
        self._random = random.Random(1)
        self._stop = threading.Event()
        self._pool = ThreadPoolExecutor(1, initializer=initializer)
        self._running = self._pool.submit(self._run)
        self.await_progress()

    def await_progress(self):
        goal = self.rounds + 2
        wait_until("progress", lambda: self.rounds >= goal or self._running.done())
        if self._running.done():
            self._running.result()

    def await_failure(self, seconds=60):
        return self._running.exception(seconds)

    def give_up(self):
        self._stop.set()
        self._pool.shutdown()

    def finish(self, elsewhere):
        self._stop.set()
        self._running.result()
        self._pool.shutdown()
        whole = bytearray(SIZE_BYTES)
        for offset, seed in self.expected.items():
            whole[offset:offset + BLOCK] = noise(BLOCK, seed)
        assert_same(elsewhere.read_bytes(), whole)

    def _run(self):
        with self.connect():
            while not self._stop.wait(0.002):
                offsets = self._random.sample(range(0, SIZE_BYTES, BLOCK), DEPTH)
                seeds = {offset: self._random.getrandbits(32) for offset in offsets}
                self.write({offset: noise(BLOCK, seed) for offset, seed in seeds.items()})
                self.expected.update(seeds)
                offset = self._random.choice(list(self.expected))
                assert_same(self.read(offset), noise(BLOCK, self.expected[offset]))
                self.rounds += 1


class FileScribe(Scribe):
    def __init__(self, path, flags=os.O_DIRECT, prepare=lambda descriptor: None):
        self._path, self._flags, self._prepare = path, flags, prepare
        super().__init__(keep_descriptors_to_this_thread)

    @contextlib.contextmanager
    def connect(self):
        self._file = os.open(self._path, os.O_RDWR | self._flags)
        try:
            self._prepare(self._file)
            yield
        finally:
            with contextlib.suppress(OSError):
                os.close(self._file)

    def write(self, blocks):
        for offset, data in blocks.items():
            write_at(self._file, data, offset)

    def read(self, offset):
        return os.pread(self._file, BLOCK, offset)


class NbdScribe(Scribe):
    """With `reconnects` it does as QEMU does, and sends again what had no answer."""

    def __init__(self, node, name, reconnects=False):
        self._node, self._name, self._reconnects = node, name, reconnects
        super().__init__()

    @contextlib.contextmanager
    def connect(self):
        assert self._dial()
        yield
        self._client.shutdown()

    def write(self, blocks):
        def attempt():
            cookies = [self._client.aio_pwrite(nbd.Buffer.from_bytearray(bytearray(data)), offset)
                       for offset, data in blocks.items()]
            for cookie in cookies:
                while not self._client.aio_command_completed(cookie):
                    self._client.poll(-1)

        self._insist(attempt)

    def read(self, offset):
        return bytes(self._insist(lambda: self._client.pread(BLOCK, offset)))

    def _dial(self):
        self._client = nbd.NBD()
        self._client.set_export_name(self._name)
        with contextlib.suppress(nbd.Error):
            self._client.connect_unix(str(self._node.nbd_socket))
        return self._client.aio_is_ready()

    def _insist(self, attempt):
        while True:
            try:
                return attempt()
            except nbd.Error:
                if not self._reconnects or self._client.aio_is_ready():
                    raise
            wait_until("the export", lambda: self._dial() or self._stop.is_set())
            assert self._client.aio_is_ready()


class VhostScribe(Scribe):
    def __init__(self, path, reconnects=False, tracks=True):
        self._path, self._reconnects, self._tracks = path, reconnects, tracks
        super().__init__()

    @contextlib.contextmanager
    def connect(self):
        self._guest = vhost.FrontEnd(self._path, queues=2, tracks=self._tracks)
        self._guest.start()
        self._buffers = [self._guest.allocate(BLOCK) for _ in range(DEPTH)]
        self._guest.keep_allocations()
        try:
            yield
            self._guest.stop()
        finally:
            self._guest.close()

    def write(self, blocks):
        self._do([(vhost.WRITE, offset, [self._guest.buffer(data, address)])
                  for (offset, data), address in zip(blocks.items(), self._buffers)])

    def read(self, offset):
        address = self._buffers[0]
        self._do([(vhost.READ, offset, [(address, BLOCK)])])
        return self._guest.memory[address:address + BLOCK]

    def _do(self, requests):
        queue = self._guest.queues[self.rounds % 2]
        heads, statuses = zip(*(queue.submit(*request) for request in requests))
        while not queue.await_all_or_hang_up():
            assert self._reconnects, "the connection has ended"
            with contextlib.suppress(ConnectionError):  # It may have met the dying daemon.
                self._guest.reconnect()
        assert sorted(queue.returned[-len(heads):]) == sorted(heads), "not each answered once"
        if failed := [it for it in statuses if self._guest.memory[it] != vhost.OK]:
            raise OSError(f"{len(failed)} requests have failed")
        self._guest.free_allocations()
