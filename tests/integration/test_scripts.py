"""The project's own checks fail when they should."""

import sys

import pytest

import type_names
from support import sanitizer_reports
from testbed.node import ROOT


@pytest.mark.parametrize("second, status", [
    ("namespace covol {\nclass Gate final : public Base {\n};\n}  // namespace covol\n", 1),
    ("namespace covol {\nnamespace {\n}  // namespace\nstruct Gate {};\n}  // namespace covol\n",
     1),
    ("namespace covol {\nnamespace {\nclass Gate {};\n}  // namespace\n}  // namespace covol\n", 0),
    ("namespace covol::rpc {\nclass Gate {};\n}  // namespace covol::rpc\n", 0),
    ("namespace covol {\nclass Gate;\n}  // namespace covol\n", 0),
], ids=["twice", "after an unnamed namespace", "unnamed", "another namespace", "declared"])
def test_lint_refuses_two_types_of_one_name(tmp_path, second, status):
    (tmp_path / "a.h").write_text("namespace covol {\nclass Gate {};\n}  // namespace covol\n")
    (tmp_path / "b.cpp").write_text(second)
    assert type_names.main([tmp_path]) == status


@pytest.mark.parametrize("figure, flags, status", [(7, [], 1), (8, [], 0), (7, ["--smoke"], 0)])
def test_a_missed_goal_fails_the_benchmarks(monkeypatch, tmp_path, figure, flags, status):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from benchmarks import __main__ as command
    from benchmarks.model import Row, Suite

    rows = [Row("goal", "IOPS", [figure], [10], least_ratio=0.8), Row("no goal", "s", [1])]
    results = tmp_path / "results.json"
    monkeypatch.setattr(command, "SUITES", [Suite(["goal", "no goal"], "peer", lambda *_: rows)])
    monkeypatch.setattr(command.signal, "signal", lambda *_: None)
    monkeypatch.setattr(sys, "argv", ["bench/run", "--json", str(results), *flags])
    assert command.main() == status
    assert results.exists()


@pytest.mark.parametrize("rounds, met", [([1, 2, 3], True), ([1, 1, 3.1], False)])
def test_the_worst_round_decides_whether_a_pause_meets_its_goal(monkeypatch, rounds, met):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from benchmarks.model import Row

    assert Row("pause", "s", rounds, at_most=3).meets_goal is met


@pytest.mark.parametrize("report", [
    "==7==ERROR: AddressSanitizer: heap-use-after-free on address 0x602000000010",
    "==7==ERROR: LeakSanitizer: detected memory leaks",
    "file.cpp:3:5: runtime error: signed integer overflow",
])
def test_a_sanitizers_report_is_found_in_a_daemons_log(tmp_path, report):
    log = tmp_path / "node2/covold.log"
    log.parent.mkdir()
    log.write_text("info: started\n")
    assert sanitizer_reports(tmp_path) == []
    log.write_text(f"info: started\n{report}\n    #0 in main\n")
    assert sanitizer_reports(tmp_path) == [f"{log}:\n{report}\n    #0 in main"]
