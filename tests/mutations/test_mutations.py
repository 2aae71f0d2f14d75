"""The simulator's random faults must expose a product in which one safety rule is broken."""
import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
from mutants import MUTANTS, Mutant

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("COVOL_BIN_DIR", ROOT / "build/bin")).parent
SEEDS = os.environ.get("COVOL_SEED", "1-1500")


def mutate(mutant: Mutant, folder: Path) -> Path:
    text = (ROOT / "src" / mutant.source).read_text()
    for old, new in mutant.edits.items():
        assert text.count(old) == 1, f"{mutant.source} must contain this exactly once: {old}"
        text = text.replace(old, new)
    copy = folder / "mutant.cpp"
    copy.write_text(text)
    return copy


def with_option(command: list[str], option: str, value: Path) -> list[str]:
    at = command.index(option) + 1
    return [*command[:at], str(value), *command[at + 1:]]


def compile_like(original: Path, copy: Path) -> Path:
    """Compiles the batch of sources that has the original, with the copy in its place."""
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    batches = {Path(it["file"]).read_text(): it["command"] for it in entries
               if Path(it["file"]).is_relative_to(BUILD / "src")}
    [(text, command)] = [it for it in batches.items() if f'"{original}"' in it[0]]
    batch = copy.with_name("batch.cpp")
    batch.write_text(text.replace(f'"{original}"', f'"{copy}"'))
    output = batch.with_suffix(".o")
    arguments = with_option(with_option(shlex.split(command), "-c", batch), "-o", output)
    # An edit may leave a variable unused.
    subprocess.run([*arguments, "-w", "-Og", "-g0"], cwd=BUILD, check=True)
    return output


def link_simulator(mutant: Mutant, folder: Path, target: str) -> Path:
    """The linker takes nothing from a library that an object before it has defined."""
    replacement = compile_like(ROOT / "src" / mutant.source, mutate(mutant, folder))
    listed = subprocess.check_output(["ninja", "-t", "commands", "-s", target],
                                     cwd=BUILD, text=True)
    [command] = [shlex.split(it) for it in listed.split("&&") if " -o " in it]
    program = replacement.with_name("simulator")
    compiler, *arguments = with_option(command, "-o", program)
    arguments = [it for it in arguments if "--dependency-file" not in it]
    subprocess.run([compiler, replacement, *arguments], cwd=BUILD, check=True)
    return program


def test_every_rule_has_edits_that_apply(tmp_path: Path) -> None:
    assert {mutant.rule for mutant in MUTANTS} == set(range(1, 10))
    for mutant in MUTANTS:
        mutate(mutant, tmp_path)


def name_of(mutant: Mutant) -> str:
    return f"rule{mutant.rule}-{mutant.name}"


@pytest.mark.parametrize("mutant", [it for it in MUTANTS if it.scenario], ids=name_of)
def test_a_scenario_exposes(mutant: Mutant, tmp_path: Path) -> None:
    program = link_simulator(mutant, tmp_path, "bin/cluster_sim_tests")
    run = subprocess.run([program, "--abort", mutant.scenario], env={}, capture_output=True,
                         text=True, timeout=1200)
    program.unlink()
    print(run.stdout)
    assert "with expansion:" in run.stdout and "fatal error" not in run.stdout


@pytest.mark.parametrize("mutant", [it for it in MUTANTS if not it.scenario], ids=name_of)
def test_random_faults_expose(mutant: Mutant, tmp_path: Path) -> None:
    program = link_simulator(mutant, tmp_path, "bin/faults_tests")
    run = subprocess.run([program, "--abort", "[random]"], env={"COVOL_SEED": SEEDS},
                         capture_output=True, text=True, timeout=1200)
    program.unlink()
    # A crash does not count, and neither does a mere lack of progress.
    found = re.search(r'with expansion:\s+"(.+)"\s+==\s+"".*seed := (\d+)', run.stdout, re.DOTALL)
    assert found, f"the checker saw nothing in seeds {SEEDS}:\n{run.stdout}{run.stderr}"
    violation = " ".join(found[1].split())
    print(f"seed {found[2]}: {violation}")
    assert "waited in vain" not in violation
