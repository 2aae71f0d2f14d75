"""A TCP proxy between one node and its portal. It can hold a write back for any time, and refuse
writes as a thin array does when its pool is full.

It answers the target's pings itself. Otherwise LIO would end a held session within 6 s, and so stop
the write whether or not Covol had fenced it.
"""

import contextlib
import os
import queue
import socket
import threading

from support import inside
from testbed import KIB, wait_until
from testbed.commands import PATIENCE_SECONDS

ENDED = "the session has ended"
_HEADER_BYTES = 48
_SCSI_COMMAND, _SCSI_RESPONSE = 0x01, 0x21
_IMMEDIATE_NOP_OUT, _NOP_IN = 0x40, 0x20
_FINAL_FLAG, _READ_FLAG = 0x80, 0x40
_LUN = slice(8, 16)
_TASK_TAG = slice(16, 20)
_TRANSFER_LENGTH = _TRANSFER_TAG = slice(20, 24)
_COMMAND_NUMBER = _STATUS_NUMBER = slice(24, 28)
_EXPECTED_COMMAND_NUMBER = slice(28, 32)
_NO_TAG = b"\xff" * 4
_OPERATION = 32
_BLOCK_ADDRESSES = {0x2A: slice(34, 38), 0x8A: slice(34, 42)}  # Of WRITE(10) and WRITE(16).
_SENSE_KEY, _SENSE_CODE = 52, slice(62, 64)
_ILLEGAL_REQUEST, _DATA_PROTECT, _SPACE_ALLOCATION_FAILED = 5, 7, b"\x27\x07"
_CHECK_CONDITION = 2
_MAX_UNIT_ATTENTIONS = 10


def _pdus(connection):
    """Each whole iSCSI PDU, until the connection ends. No digests are in use."""
    with connection.makefile("rb") as stream, contextlib.suppress(OSError):
        while len(header := stream.read(_HEADER_BYTES)) == _HEADER_BYTES:
            data_bytes = int.from_bytes(header[5:8], "big")
            yield header + stream.read(4 * header[4] + data_bytes + -data_bytes % 4)


def is_large_read(pdu):
    is_read = pdu[0] & 0x3F == _SCSI_COMMAND and pdu[1] & _READ_FLAG
    return is_read and int.from_bytes(pdu[_TRANSFER_LENGTH], "big") >= 64 * KIB


def _is_ping(pdu):
    return pdu[0] & 0x3F == _NOP_IN and pdu[_TRANSFER_TAG] != _NO_TAG


def _answer_to(ping):
    fields = [bytes([_IMMEDIATE_NOP_OUT, _FINAL_FLAG]), bytes(6), ping[_LUN], _NO_TAG,
              ping[_TRANSFER_TAG], ping[_EXPECTED_COMMAND_NUMBER], ping[_STATUS_NUMBER]]
    return b"".join(fields).ljust(_HEADER_BYTES, b"\0")


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class ThinPool:
    """Backs a LUN of 512-byte sectors with what its file takes now, and `spare_bytes` more."""

    def __init__(self, lun, spare_bytes):
        self._file = lun.file
        self.size_bytes = self._used_bytes() + spare_bytes

    def refuses(self, command):
        """Whether it writes to blocks that never were written, and there is no room for them."""
        if not (field := _BLOCK_ADDRESSES.get(command[_OPERATION])):
            return False
        start = 512 * int.from_bytes(command[field], "big")
        length = int.from_bytes(command[_TRANSFER_LENGTH], "big")
        with self._file.open("rb", buffering=0) as file:
            is_backed = file.seek(start, os.SEEK_HOLE) >= start + length
        return not is_backed and self._used_bytes() + length > self.size_bytes

    def _used_bytes(self):
        return self._file.stat().st_blocks * 512


class Connection:
    """Once it holds a write, the target's side stays open whatever the node does."""

    def __init__(self, proxy, node_side, target_side):
        self._proxy, self._node_side, self._target_side = proxy, node_side, target_side
        self._held = None
        self._refused_tags = set()
        self._sending = threading.Lock()
        self._fates = queue.Queue()
        self._pumps = [threading.Thread(target=pump, daemon=True)
                       for pump in (self._pump_requests, self._pump_replies)]
        for pump in self._pumps:
            pump.start()

    def drop_node(self):
        _hang_up(self._node_side)

    def release(self):
        """Sends the write on, and again after each unit attention, so that only a fence stops it.
        Gives its SCSI status, or ENDED if the session is over."""
        for _ in range(_MAX_UNIT_ATTENTIONS):
            self._send_to_target(self._held)
            if (fate := self._fates.get(timeout=PATIENCE_SECONDS)) != _CHECK_CONDITION:
                break
            for field in (_TASK_TAG, _COMMAND_NUMBER):
                number = (int.from_bytes(self._held[field], "big") + 1) % 2**32
                self._held[field] = number.to_bytes(4, "big")
        return fate

    def close(self):
        sides = (self._node_side, self._target_side)
        for side in sides:
            _hang_up(side)
        for pump in self._pumps:
            pump.join()
        for side in sides:
            side.close()

    def _send_to_target(self, pdu):
        with self._sending, contextlib.suppress(OSError):
            self._target_side.sendall(pdu)

    def _pump_requests(self):
        for pdu in _pdus(self._node_side):
            if (wanted := self._proxy.wanted) and wanted(pdu):
                self._held, self._proxy.wanted, self._proxy.holder = bytearray(pdu), None, self
                return
            if pdu[0] & 0x3F == _SCSI_COMMAND:
                self._proxy.operations.add(pdu[_OPERATION])
                if (pool := self._proxy.pool) and pool.refuses(pdu):
                    pdu = self._doom(pdu)
            self._send_to_target(pdu)
        _hang_up(self._target_side)

    def _doom(self, write):
        """Aims it past the LUN's end. The target then fails it, and keeps the session in step."""
        self._refused_tags.add(write[_TASK_TAG])
        doomed = bytearray(write)
        doomed[_BLOCK_ADDRESSES[write[_OPERATION]].start] = 0x7F
        return doomed

    def _blame_the_pool(self, response):
        self._refused_tags.remove(response[_TASK_TAG])
        changed = bytearray(response)
        if response[3] == _CHECK_CONDITION and response[_SENSE_KEY] == _ILLEGAL_REQUEST:
            changed[_SENSE_KEY], changed[_SENSE_CODE] = _DATA_PROTECT, _SPACE_ALLOCATION_FAILED
        return changed

    def _pump_replies(self):
        for pdu in _pdus(self._target_side):
            if _is_ping(pdu):
                self._send_to_target(_answer_to(pdu))
                continue
            is_response = pdu[0] & 0x3F == _SCSI_RESPONSE
            if self._held and is_response and pdu[_TASK_TAG] == self._held[_TASK_TAG]:
                self._fates.put(pdu[3])
            if is_response and pdu[_TASK_TAG] in self._refused_tags:
                pdu = self._blame_the_pool(pdu)
            with contextlib.suppress(OSError):
                self._node_side.sendall(pdu)
        self._fates.put(ENDED)
        self.drop_node()


class Proxy:
    """Listens on the loopback interface of the node's own network namespace."""

    def __init__(self, node, portal):
        host, port = portal.split(":")
        self._node, self._portal = node, (host, int(port))
        with inside(node):
            self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = "%s:%d" % self._listener.getsockname()
        self.refusing = False  # New connections.
        self.pool = None
        self.operations = set()  # The code of each kind of SCSI command that has passed.
        self.wanted = None
        self.holder = None
        self._connections = []
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()

    def hold(self, wanted, cause):
        """Calls `cause`. Gives its result, and the connection that has met a `wanted` PDU."""
        self.wanted, self.holder = wanted, None
        result = cause()
        return result, wait_until("the command to reach the proxy", lambda: self.holder)

    def close(self):
        _hang_up(self._listener)
        self._acceptor.join()
        self._listener.close()
        for connection in self._connections:
            connection.close()

    def _accept(self):
        with inside(self._node), contextlib.suppress(OSError):
            while True:
                node_side, _ = self._listener.accept()
                target_side = socket.socket()
                if self.refusing or target_side.connect_ex(self._portal) != 0:
                    node_side.close()
                    target_side.close()
                    continue
                for side in (node_side, target_side):
                    side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._connections.append(Connection(self, node_side, target_side))
