"""An iSCSI initiator that shares no code with Covol: libiscsi's own blocking calls."""

import ctypes
import select
import struct
import threading
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p

from support import inside
from testbed.target import TARGET_NAME

GOOD, RESERVATION_CONFLICT = 0, 0x18
WRITE_EXCLUSIVE, EXCLUSIVE_ACCESS, WRITE_EXCLUSIVE_REGISTRANTS_ONLY = 1, 3, 5
_NORMAL_SESSION = 2
_UNIT_ATTENTION = (2, 6)  # News from the target, in place of carrying the command out.
_MAX_UNIT_ATTENTIONS = 10


class _Task(ctypes.Structure):
    """The start of struct scsi_task, as far as all versions agree."""

    _fields_ = [("status", c_int), ("sizes", c_int * 3), ("cdb", c_uint8 * 16),
                ("residual_status", c_int), ("residual", c_size_t), ("sense", c_int * 2)]


class _ReserveOut(ctypes.Structure):
    _fields_ = [("key", c_uint64), ("new_key", c_uint64), ("flags", c_uint8 * 3)]


_library = ctypes.CDLL("libiscsi.so")
_library.iscsi_create_context.restype = c_void_p
_library.iscsi_get_error.restype = c_char_p
_library.scsi_cdb_persistent_reserve_in.restype = c_void_p
_library.iscsi_scsi_command_sync.restype = POINTER(_Task)


class Outsider:
    """A session from the testbed's spare host."""

    def __init__(self, bed, lun):
        self._lun = lun.number
        self._context = c_void_p(_library.iscsi_create_context(b"iqn.2026-01.test.covol:outsider"))
        _library.iscsi_set_targetname(self._context, TARGET_NAME.encode())
        _library.iscsi_set_session_type(self._context, _NORMAL_SESSION)
        _library.iscsi_set_noautoreconnect(self._context, 1)
        with inside(bed.spare_nodes[0]):
            portal = bed.target.portals[0].encode()
            failed = _library.iscsi_full_connect_sync(self._context, portal, self._lun)
        assert not failed, _library.iscsi_get_error(self._context)
        self._turn = threading.Lock()
        self._leaving = threading.Event()
        self._keeper = threading.Thread(target=self._answer_pings, daemon=True)
        self._keeper.start()

    def _answer_pings(self):
        """The target drops a session that does not."""
        while not self._leaving.wait(0.2):
            with self._turn:
                _library.iscsi_service(self._context, select.POLLIN | select.POLLOUT)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._leaving.set()
        self._keeper.join()
        _library.iscsi_destroy_context(self._context)

    def keys(self):
        """One for each registration."""
        return sorted(key for key, in struct.iter_unpack(">Q", self._report(0)))

    def reservation(self):
        """The holder's key and the type, or None."""
        report = self._report(1)
        return (struct.unpack_from(">Q", report)[0], report[13] & 0xF) if report else None

    def reserve(self, key, kind):
        for action, keys in [(0, _ReserveOut(0, key)), (1, _ReserveOut(key, 0))]:
            assert self._call("persistent_reserve_out", action, 0, kind, ctypes.byref(keys)) == GOOD

    def write(self, sector, data):
        return self._call("write10", sector, data, len(data), 512, 0, 0, 0, 0, 0)

    def _report(self, action):
        data = ctypes.create_string_buffer(4096)

        def send():
            task = c_void_p(_library.scsi_cdb_persistent_reserve_in(action, len(data)))
            _library.scsi_task_add_data_in_buffer(task, len(data), data)
            return _library.iscsi_scsi_command_sync(self._context, self._lun, task, None)

        assert self._repeat(send) == GOOD
        return data.raw[8:8 + struct.unpack_from(">I", data, 4)[0]]

    def _call(self, name, *arguments):
        function = getattr(_library, f"iscsi_{name}_sync")
        function.restype = POINTER(_Task)
        return self._repeat(lambda: function(self._context, self._lun, *arguments))

    def _repeat(self, send):
        for _ in range(_MAX_UNIT_ATTENTIONS):
            with self._turn:
                pointer = send()
            assert pointer, _library.iscsi_get_error(self._context)
            status, sense_key = pointer.contents.status, pointer.contents.sense[1]
            _library.scsi_free_scsi_task(pointer)
            if (status, sense_key) != _UNIT_ATTENTION:
                break
        return status
