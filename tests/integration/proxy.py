"""A TCP proxy between one node and its portal, which can hold a write back for any time."""

import contextlib
import queue
import socket
import threading

from support import inside
from testbed import KIB, wait_until
from testbed.commands import PATIENCE_SECONDS

ENDED = "the session has ended"
_HEADER_BYTES = 48
_SCSI_COMMAND, _SCSI_RESPONSE = 0x01, 0x21
_READ_FLAG = 0x40
_TASK_TAG = slice(16, 20)
_TRANSFER_LENGTH = slice(20, 24)
_COMMAND_NUMBER = slice(24, 28)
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


def _hang_up(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class Connection:
    """Once it holds a write, the target's side stays open whatever the node does."""

    def __init__(self, proxy, node_side, target_side):
        self._proxy, self._node_side, self._target_side = proxy, node_side, target_side
        self._held = None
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
            with contextlib.suppress(OSError):
                self._target_side.sendall(self._held)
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

    def _pump_requests(self):
        for pdu in _pdus(self._node_side):
            if (wanted := self._proxy.wanted) and wanted(pdu):
                self._held, self._proxy.wanted, self._proxy.holder = bytearray(pdu), None, self
                return
            with contextlib.suppress(OSError):
                self._target_side.sendall(pdu)
        _hang_up(self._target_side)

    def _pump_replies(self):
        for pdu in _pdus(self._target_side):
            is_response = pdu[0] & 0x3F == _SCSI_RESPONSE
            if self._held and is_response and pdu[_TASK_TAG] == self._held[_TASK_TAG]:
                self._fates.put(pdu[3])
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
