"""The command line of bench/run."""

import argparse
import json
import signal
import sys
from pathlib import Path
from typing import Any

from testbed import MIB, TestbedError, memory_folder

from . import (boot_storm, cache, chart, copies, data_path, first_writes, formatting, growth,
               images, ownership, pauses, redirection, report, restarts, saturation, small_files)
from .model import Settings

SUITES = [module.SUITE for module in (data_path, first_writes, redirection, small_files, cache,
                                      boot_storm, images, formatting, pauses, restarts, ownership,
                                      copies, growth, saturation)]
SMOKE = Settings(rounds=1, seconds=0.3, file_bytes=32 * MIB, freeze_seconds=3,
                 saturation_seconds=3, many_extents=5000, many_files=2000, many_nodes=4,
                 many_volumes=4, small_files=160)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench/run", description="Covol's benchmarks, each beside its peer. "
        "Run them on a quiet machine. docs/performance.md describes the method.")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save every figure there")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the ratios there, as SVG")
    parser.add_argument("--only", default="", metavar="TEXT", help="rows whose names contain this")
    parser.add_argument("--suite", action="append", choices=[suite.title for suite in SUITES],
                        help="this suite's rows; it may be repeated")
    parser.add_argument("--rounds", type=int, default=Settings.rounds, metavar="N",
                        help="runs of each side in each row (%(default)s)")
    parser.add_argument("--seconds", type=float, default=Settings.seconds, metavar="S",
                        help="the length of a timed run (%(default)s)")
    parser.add_argument("--smoke", action="store_true",
                        help="only show that the benchmarks work: the figures mean nothing")
    arguments = parser.parse_args()
    names = [name for suite in SUITES for name in suite.names
             if not arguments.suite or suite.title in arguments.suite]
    arguments.names = [name for name in names if arguments.only.lower() in name.lower()]
    if not arguments.names:
        parser.error("\n  ".join([f"no row's name contains {arguments.only!r}. They are:", *names]))
    if arguments.rounds < 1 or not arguments.seconds >= 0.1:
        parser.error("--rounds must be at least 1, and --seconds at least 0.1")
    for file in (arguments.json, arguments.chart):
        if file and not file.parent.is_dir():
            parser.error(f"there is no folder {file.parent} for {file.name}")
    return arguments


def run_suites(settings: Settings, names: list[str]) -> list[dict[str, Any]]:
    rows = []
    for suite in SUITES:
        if wanted := [name for name in suite.names if name in names]:
            print(f"\nPeer: {suite.peer or 'none'}\n{report.HEADER}", flush=True)
            with memory_folder() as folder:
                for row in suite.run(folder, settings, wanted):
                    print(report.as_line(row), flush=True)
                    rows.append(report.as_json(row, suite.peer))
    return rows


def main() -> int:
    arguments = parse_arguments()
    settings = SMOKE if arguments.smoke else Settings(arguments.rounds, arguments.seconds)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    machine = report.describe_machine()
    print("{processor}, {cores} cores, Linux {kernel}, load {load_at_start:.1f}".format(**machine))
    print(f"Medians of {settings.rounds} rounds, with timed runs of {settings.seconds:g} s")
    try:
        rows = run_suites(settings, arguments.names)
        if arguments.json:
            results = {"version": 1, "machine": machine, "settings": vars(settings), "rows": rows}
            arguments.json.write_text(json.dumps(results, indent=2) + "\n")
        if arguments.chart:
            arguments.chart.write_text(chart.as_svg(rows))
    except (TestbedError, OSError) as error:
        print(f"bench/run: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    missed = [row["name"] for row in rows if row["meets_goal"] is False]
    if missed and not arguments.smoke:
        print(f"bench/run: these rows miss their goals: {'; '.join(missed)}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
