"""A vhost-user front end that is also the guest's driver, and does what a test tells it."""

import fcntl
import mmap
import os
import select
import socket
import struct

from testbed import KIB, MIB, wait_until
from testbed.commands import PATIENCE_SECONDS

(GET_FEATURES, SET_FEATURES, SET_MEMORY, SET_LOG, SET_SIZE, SET_ADDRESSES, SET_BASE, GET_BASE,
 SET_KICK, SET_CALL, SET_ERROR) = 1, 2, 5, 6, 8, 9, 10, 11, 12, 13, 14
GET_CONFIG, GET_INFLIGHT, SET_INFLIGHT = 24, 31, 32
F_READ_ONLY, F_LOG, F_EVENT_INDEX = 1 << 5, 1 << 26, 1 << 29
NEXT, WRITABLE, INDIRECT = 1, 2, 4
READ, WRITE, FLUSH, GET_ID, DISCARD, WRITE_ZEROES = 0, 1, 4, 8, 11, 13
OK, IO_ERROR, UNSUPPORTED, UNANSWERED = 0, 1, 2, 255

PAGE = 4 * KIB
RING = 256
INDEXES = 1 << 16
MEMORY_BYTES = 16 * MIB  # In two regions, which are neighbours only for the guest.
FRONT_END_BASE = 1 << 40


def shared_memory(size_bytes, sealed=True):
    file = os.memfd_create("test", os.MFD_ALLOW_SEALING | os.MFD_CLOEXEC)
    os.ftruncate(file, size_bytes)
    if sealed:
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, fcntl.F_SEAL_SHRINK)
    return file, mmap.mmap(file, size_bytes)


class Queue:
    def __init__(self, guest, number):
        self.guest, self.memory, self.number = guest, guest.memory, number
        self.table, self.available, self.used = (guest.allocate(PAGE) for _ in range(3))
        self.kick, self.call, self.error = (os.eventfd(0, os.EFD_NONBLOCK) for _ in range(3))
        self.offered = self.seen = self.next_descriptor = 0
        self.returned = []  # Heads, in the order of the used ring.

    def set_descriptor(self, table, index, address, length, flags, following=0):
        struct.pack_into("<QIHH", self.memory, table + 16 * index, address, length, flags,
                         following)

    def offer(self, head):
        struct.pack_into("<H", self.memory, self.available + 4 + 2 * (self.offered % RING), head)
        self.offered += 1
        # In one store: struct.pack_into() first writes zeros, which the server could read.
        with memoryview(self.memory).cast("H") as words:
            words[self.available // 2 + 1] = self.offered % INDEXES
        os.eventfd_write(self.kick, 1)

    def submit(self, kind, offset=0, buffers=(), indirect=False):
        """`buffers` holds (address, length). Gives the head, and the address of the status."""
        header = self.guest.allocate(32)
        struct.pack_into("<IIQB", self.memory, header, kind, 0, offset // 512, UNANSWERED)
        flags = WRITABLE if kind in (READ, GET_ID) else 0
        parts = [(header, 16, 0), *((*it, flags) for it in buffers), (header + 16, 1, WRITABLE)]
        head = first = self.next_descriptor
        table, size = self.table, RING
        if indirect:
            table, size, first = self.guest.allocate(16 * len(parts)), len(parts), 0
            self.set_descriptor(self.table, head, table, 16 * size, INDIRECT)
        for index, (address, length, flags) in enumerate(parts, first):
            more = NEXT if index + 1 < first + len(parts) else 0
            self.set_descriptor(table, index % size, address, length, flags | more,
                                (index + 1) % size)
        self.next_descriptor = (head + (1 if indirect else len(parts))) % RING
        self.offer(head)
        return head, header + 16

    def collect(self):
        (index,) = struct.unpack_from("<H", self.memory, self.used + 2)
        for self.seen in range(self.seen + 1, self.seen + (index - self.seen) % INDEXES + 1):
            entry = self.used + 4 + 8 * ((self.seen - 1) % RING)
            self.returned += struct.unpack_from("<I", self.memory, entry)
        return self.returned

    def await_all(self):
        assert self.await_all_or_hang_up(), "the connection has ended"

    def await_all_or_hang_up(self):
        """It looks only when it is interrupted, as a driver does."""
        while True:
            ready = select.select([self.call, self.guest.socket], [], [], PATIENCE_SECONDS)[0]
            assert ready, "it has failed" if self._has_failed(0) else "no interrupt"
            if self.call not in ready:
                return False
            os.eventfd_read(self.call)
            if len(self.collect()) == self.offered:
                return True

    def do(self, *request, **options):
        _, status = self.submit(*request, **options)
        self.await_all()
        return self.memory[status]

    def write(self, data, offset):
        return self.do(WRITE, offset, [self.guest.buffer(data)])

    def read(self, length, offset):
        address = self.guest.allocate(length)
        assert self.do(READ, offset, [(address, length)]) == OK
        return self.memory[address:address + length]

    def await_failure(self):
        assert self._has_failed(PATIENCE_SECONDS), "it has not failed"

    def _has_failed(self, seconds):
        return bool(select.select([self.error], [], [], seconds)[0])


class FrontEnd:
    def __init__(self, path, queues=1, sealed=True, tracks=True):
        self.path, self._tracks = path, tracks
        self.file, self.memory = shared_memory(MEMORY_BYTES, sealed)
        self._free = self._kept = 0
        self.queues = [Queue(self, number) for number in range(queues)]
        self.inflight = None
        self.connect()

    def connect(self):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(PATIENCE_SECONDS)
        wait_until("the vhost socket", lambda: self.socket.connect_ex(str(self.path)) == 0)
        (offered,) = struct.unpack("<Q", self.ask(GET_FEATURES)[0])
        self.features = offered & ~(F_LOG | F_EVENT_INDEX)

    def reconnect(self):
        self.socket.close()
        self.connect()
        self.start()

    def close(self):
        self.socket.close()
        for queue in self.queues:
            for signal in (queue.kick, queue.call, queue.error):
                os.close(signal)
        os.close(self.file)

    def ask(self, request, payload=b"", files=(), flags=1):
        socket.send_fds(self.socket, [struct.pack("<III", request, flags, len(payload)) + payload],
                        files)
        reply, files, _, _ = socket.recv_fds(self.socket, PAGE, 1)
        if not reply:
            raise ConnectionResetError
        assert struct.unpack_from("<III", reply) == (request, 5, len(reply) - 12)
        return reply[12:], files

    def tell(self, request, layout, *values, files=()):
        reply, _ = self.ask(request, struct.pack(layout, *values), files, flags=9)
        if any(reply):
            raise ConnectionRefusedError

    def size_bytes(self):
        reply, _ = self.ask(GET_CONFIG, struct.pack("<III", 0, 60, 0) + bytes(60))
        return 512 * struct.unpack_from("<Q", reply, 12)[0]

    def start(self):
        self.tell(SET_FEATURES, "<Q", self.features)
        if self._tracks:
            self.inflight = self.inflight or self.ask(
                GET_INFLIGHT, struct.pack("<QQHH4x", 0, 0, len(self.queues), RING))
            self.tell(SET_INFLIGHT, "24s", self.inflight[0], files=self.inflight[1])
        half = MEMORY_BYTES // 2
        self.tell(SET_MEMORY, "<II8Q", 2, 0, 0, half, FRONT_END_BASE, 0,
                  half, half, 2 * FRONT_END_BASE, half, files=[self.file] * 2)
        for queue in self.queues:
            self.tell(SET_SIZE, "<II", queue.number, RING)
            # After a lost connection, QEMU knows no better.
            self.tell(SET_BASE, "<II", queue.number, len(queue.collect()) % INDEXES)
            self._set_addresses(queue, logged=False)
            for request, signal in [(SET_ERROR, queue.error), (SET_KICK, queue.kick),
                                    (SET_CALL, queue.call)]:
                self.tell(request, "<Q", queue.number, files=[signal])
        return self.queues[0]

    def stop(self):
        """Gives each queue's base."""
        return [struct.unpack("<II", self.ask(GET_BASE, struct.pack("<II", queue.number, 0))[0])[1]
                for queue in self.queues]

    def start_logging(self):
        """Gives a function that says which pages are marked."""
        file, bits = shared_memory(MEMORY_BYTES // PAGE // 8)
        self.tell(SET_LOG, "<QQ", len(bits), 0, files=[file])
        os.close(file)
        self.tell(SET_FEATURES, "<Q", self.features | F_LOG)
        for queue in self.queues:
            self._set_addresses(queue, logged=True)
        return lambda: {page for page in range(8 * len(bits)) if bits[page // 8] >> page % 8 & 1}

    def allocate(self, length):
        """On pages of its own, with a gap before the next."""
        address = self._free
        self._free += (length // PAGE + 2) * PAGE
        return address

    def keep_allocations(self):
        self._kept = self._free

    def free_allocations(self):
        """But for those that are kept."""
        self._free = self._kept

    def buffer(self, data, address=None):
        address = self.allocate(len(data)) if address is None else address
        self.memory[address:address + len(data)] = data
        return address, len(data)

    def _set_addresses(self, queue, logged):
        self.tell(SET_ADDRESSES, "<II4Q", queue.number, logged, *(
            FRONT_END_BASE + it for it in (queue.table, queue.used, queue.available)), queue.used)
