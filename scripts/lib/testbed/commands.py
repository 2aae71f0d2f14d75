"""Running commands and waiting for conditions, always within a limit."""

import shlex
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
Command = Sequence[str | Path]
PATIENCE_SECONDS = 60.0


class TestbedError(Exception):
    """A failure, described for people."""

    __test__ = False  # Not a test, whatever pytest makes of the name.


def run(
    command: Command, *, stdin: str = "", check: bool = True, seconds: float = PATIENCE_SECONDS
) -> subprocess.CompletedProcess[str]:
    """Runs a command to its end, and keeps its output."""
    words = [str(word) for word in command]
    try:
        process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                   stderr=subprocess.PIPE, text=True, errors="replace")
    except OSError as error:
        raise TestbedError(f"cannot run {words[0]}: {error.strerror}") from None
    try:
        out, err = process.communicate(stdin, seconds)
    except subprocess.TimeoutExpired:
        raise TestbedError(f"{shlex.join(words)} did not end within {seconds:g} s") from None
    finally:
        # With no wait after it: a process stuck in a FUSE request outlives SIGKILL.
        process.kill()
    if check and process.returncode != 0:
        cause = (err or out).strip()
        raise TestbedError(f"{shlex.join(words)} ended with status {process.returncode}: {cause}")
    return subprocess.CompletedProcess(words, process.returncode, out, err)


def wait_until(what: str, probe: Callable[[], T | None], seconds: float = PATIENCE_SECONDS) -> T:
    """Returns the first result of `probe` that is true. `what` ends the words "waited for"."""
    deadline = time.monotonic() + seconds
    pause_seconds = 0.01
    while not (result := probe()):
        if time.monotonic() > deadline:
            raise TestbedError(f"waited {seconds:g} s in vain for {what}")
        time.sleep(pause_seconds)
        pause_seconds = min(2 * pause_seconds, 0.2)
    return result
