"""Calls about a file's space, and a volume's."""

import ctypes
import errno
import os

KEEP_SIZE, PUNCH_HOLE, COLLAPSE_RANGE, ZERO_RANGE, INSERT_RANGE = 0x01, 0x02, 0x08, 0x10, 0x20
PUNCH = PUNCH_HOLE | KEEP_SIZE
BLOCK = 4096

_libc = ctypes.CDLL(None, use_errno=True)


def fallocate(descriptor, mode, offset, length):
    """Unlike os.posix_fallocate, it never falls back on writing."""
    if _libc.fallocate(descriptor, mode, ctypes.c_int64(offset), ctypes.c_int64(length)) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def data_ranges(descriptor):
    """Each (start, end) that SEEK_DATA and SEEK_HOLE report."""
    ranges, end = [], 0
    try:
        while True:
            start = os.lseek(descriptor, end, os.SEEK_DATA)
            end = os.lseek(descriptor, start, os.SEEK_HOLE)
            ranges.append((start, end))
    except OSError as error:
        assert error.errno == errno.ENXIO
    return ranges


def used_bytes(file):
    return os.stat(file).st_blocks * 512


def free_bytes(folder):
    status = os.statvfs(folder)
    return status.f_bavail * status.f_frsize
