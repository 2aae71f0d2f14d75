"""File locks of each kind, and a process that takes them on request. It is that process's program
too."""

import ast
import ctypes
import fcntl
import os
import select
import signal
import struct
import subprocess
import sys

CLASSIC, OFD, FLOCK = KINDS = ("classic", "ofd", "flock")
SHARED, EXCLUSIVE, NONE = fcntl.F_RDLCK, fcntl.F_WRLCK, fcntl.F_UNLCK
_RECORD = struct.Struct("hhqqi4x")
_PATIENCE_SECONDS = 60
_libc = ctypes.CDLL(None, use_errno=True)  # It hides no EINTR, as Python's own calls do.


def lock(descriptor, kind, how, start=0, length=0, waits=False):
    """Gives 0, or the errno."""
    if kind == FLOCK:
        operation = {SHARED: fcntl.LOCK_SH, EXCLUSIVE: fcntl.LOCK_EX, NONE: fcntl.LOCK_UN}[how]
        result = _libc.flock(descriptor, operation | (0 if waits else fcntl.LOCK_NB))
    else:
        command = {CLASSIC: (fcntl.F_SETLK, fcntl.F_SETLKW),
                   OFD: (fcntl.F_OFD_SETLK, fcntl.F_OFD_SETLKW)}[kind][waits]
        result = _libc.fcntl(descriptor, command, _RECORD.pack(how, os.SEEK_SET, start, length, 0))
    return ctypes.get_errno() if result else 0


def rival(descriptor, how=EXCLUSIVE, start=0, length=0, kind=OFD):
    """The (type, start, length, pid) of a record lock that is in the way, if any is."""
    command = fcntl.F_OFD_GETLK if kind == OFD else fcntl.F_GETLK
    found, _, *rest = _RECORD.unpack(
        fcntl.fcntl(descriptor, command, _RECORD.pack(how, os.SEEK_SET, start, length, 0)))
    return None if found == NONE else (found, *rest)


def assert_no_lock_lingers(here, there, times):
    watcher = os.open(there, os.O_RDWR | os.O_CREAT)
    try:
        for turn in range(times):
            descriptor = os.open(here, os.O_RDWR)
            outcome = lock(descriptor, OFD, SHARED, 100, 1)
            os.close(descriptor)
            assert (outcome, rival(watcher)) == (0, None), f"in turn {turn}"
    finally:
        os.close(watcher)


class Locker:
    """A process with a file open. Its calls give their results, or else the errno."""

    def __init__(self, path, kind, flags=os.O_RDWR | os.O_CREAT):
        self._kind = kind
        self.process = subprocess.Popen([sys.executable, "-BS", __file__, path, str(flags)],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert self.result() == "ready"

    def call(self, expression):
        """`file` is its descriptor."""
        self._begin(expression)
        return self.result()

    def lock(self, how, start=0, length=0):
        return self.call(f"lock(file, {self._kind!r}, {how}, {start}, {length})")

    def wait_for(self, how, start=0, length=0):
        """Returns while the call waits."""
        self._begin(f"lock(file, {self._kind!r}, {how}, {start}, {length}, waits=True)")
        assert self.is_waiting()

    def is_waiting(self):
        return not self._answers_within(0.1)

    def result(self):
        assert self._answers_within(_PATIENCE_SECONDS), "the call has not returned"
        return ast.literal_eval(self.process.stdout.readline().decode())

    def kill(self):
        self.process.kill()
        self.process.wait(_PATIENCE_SECONDS)
        self.process.stdin.close()
        self.process.stdout.close()

    def _begin(self, expression):
        self.process.stdin.write(expression.encode() + b"\n")
        assert self.result() == "calling"

    def _answers_within(self, seconds):
        return bool(select.select([self.process.stdout], [], [], seconds)[0])


def _serve(path, flags):
    signal.signal(signal.SIGUSR1, lambda *_: None)
    signal.signal(signal.SIGUSR2, lambda *_: None)
    signal.siginterrupt(signal.SIGUSR2, False)  # SA_RESTART
    names = {**globals(), "path": path, "file": os.open(path, int(flags))}
    print(repr("ready"), flush=True)
    for expression in sys.stdin:
        print(repr("calling"), flush=True)
        try:
            result = eval(expression, names)
        except OSError as error:
            result = error.errno
        print(repr(result), flush=True)


if __name__ == "__main__":
    _serve(*sys.argv[1:])
