"""qemu-io, which uses an image as a guest's QEMU does: the same locks, probes and system calls."""

import contextlib
import subprocess

from testbed import run
from testbed.commands import PATIENCE_SECONDS

_PROMPT = b"qemu-io> "


def qemu_img(*arguments):
    return run(["qemu-img", *arguments]).stdout


def run_qemu_io(image, options, commands):
    """qemu-io's status says nothing of asynchronous requests, so its output is checked too."""
    output = run(["qemu-io", *options, *(f"--cmd={command}" for command in commands), image])
    assert "failed" not in output.stdout + output.stderr, output


class QemuIo:
    def __init__(self, process):
        self.process = process
        assert self._output() == ""

    def attempt(self, command):
        """Gives what it printed."""
        self.process.stdin.write(command.encode() + b"\n")
        return self._output()

    def do(self, *commands):
        for command in commands:
            output = self.attempt(command)
            assert "fail" not in output.lower(), f"{command}: {output}"

    def _output(self):
        output = b""
        while not output.endswith(_PROMPT):
            more = self.process.stdout.read(4096)
            assert more, f"qemu-io has ended: {output}"
            output += more
        return output.removesuffix(_PROMPT).decode()


@contextlib.contextmanager
def qemu_io(image, *options):
    """Has the image open for the length of a `with` block."""
    process = subprocess.Popen(["qemu-io", *options, image], stdin=subprocess.PIPE, bufsize=0,
                               stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    try:
        yield QemuIo(process)
        process.communicate(timeout=PATIENCE_SECONDS)
    finally:
        process.kill()
