"""How long `covol volume create` takes on a very large LUN, until the volume is mounted."""

import time
from collections.abc import Iterator
from pathlib import Path

from testbed import TIB, Options, Testbed

from .model import Row, Settings, Suite

NAME = "Format and mount a 64 TiB LUN"


def run(folder: Path, settings: Settings, _names: list[str]) -> Iterator[Row]:
    options = Options(volumes=0, spare_luns=settings.rounds, size_bytes=64 * TIB)
    with Testbed.running(folder, options) as bed:
        luns = iter(bed.target.luns)

        def create() -> float:
            lun = next(luns)
            start = time.monotonic()
            bed.nodes[0].covol("volume", "create", f"Volume{lun.number}", "--lun", lun.id)
            return time.monotonic() - start

        yield Row(NAME, "s").measure(settings.rounds, create)


SUITE = Suite([NAME], None, run, "formatting")
