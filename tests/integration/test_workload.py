"""The workload's checks notice damage. They run here on an ordinary file system."""

import errno
import os

import pytest

from support import fails_with, opened, write_at
from workload.jobs import JOBS
from workload.sectors import WrongAnswer

STEPS = 21


def finished_job(kind, tmp_path, steps=STEPS):
    ledgers = tmp_path / "ledgers"
    ledgers.mkdir()
    job = JOBS[kind](tmp_path, ledgers, 0)
    job.set_up()
    for number in range(steps):
        job.ledger.record(0, 0)
        job.step(number)
    return job


@pytest.fixture(autouse=True)
def no_direct_io(monkeypatch):
    """An ordinary file system refuses O_DIRECT with Python's unaligned buffers."""
    monkeypatch.setattr(os, "O_DIRECT", 0)


@pytest.mark.parametrize("kind", JOBS)
def test_an_audit_allows_one_unfinished_step_and_nothing_else(tmp_path, kind):
    job = finished_job(kind, tmp_path)
    job.close()
    job.audit(STEPS)
    job.audit(STEPS - 1)
    for claimed in (STEPS + 1, STEPS - 2):
        with pytest.raises(WrongAnswer):
            job.audit(claimed)
    job.close()


def test_a_read_names_the_write_that_landed_late(tmp_path):
    job = finished_job("overwrites", tmp_path, 8)
    path = tmp_path / job.name
    old = path.read_bytes()[:512]
    for number in range(8, 16):
        job.step(number)
    with opened(path) as descriptor:
        write_at(descriptor, old, 0)
    with pytest.raises(WrongAnswer, match="offset 0 has .* step 0', not .* step 8'"):
        job.step(16)
    job.close()


def test_a_read_that_an_error_cuts_short_is_not_taken_for_lost_data(tmp_path, monkeypatch):
    """As when the daemon dies while only the first pages are cached."""
    job = finished_job("handovers", tmp_path)
    job.ledger.record(0, 0)
    read = os.pread

    def read_only_the_start(file, size_bytes, offset):
        if offset >= 100:
            raise OSError(errno.ENOTCONN, "the daemon has died")
        return read(file, min(size_bytes, 100 - offset), offset)

    monkeypatch.setattr(os, "pread", read_only_the_start)
    with fails_with(errno.ENOTCONN):
        job.step(STEPS)
    job.close()
