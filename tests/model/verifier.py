"""Has Spin search covol.pml, and reads its report."""

import dataclasses
import pathlib
import re
import shutil
import subprocess

MODEL = pathlib.Path(__file__).parent
MEMORY_LIMIT_MIB = 1500
DEPTH_LIMIT = 10_000
WITNESSES = frozenset(re.findall(r'witness\("(.*?)"', (MODEL / "witnesses.pml").read_text()))


@dataclasses.dataclass
class Report:
    text: str  # With the events that lead to the violation, if there is one.
    violated: str | None
    exhaustive: bool
    witnessed: frozenset[str]


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT, check=False)
    assert done.returncode == 0, f"{' '.join(command)} failed:\n{done.stdout}"
    return done.stdout


def search(folder, defines, shortest=False):
    """With `shortest`, expects a violation nearby, and finds the shortest way there."""
    assert shutil.which("spin"), "spin is not installed; scripts/test installs it"
    for source in MODEL.glob("*.pml"):
        shutil.copy(source, folder)
    # -o3: a statement that is merged with its guard would count as reached.
    options = ["-o3", *(f"-D{define}" for define in defines)]
    run(folder, "spin", *options, "-a", "covol.pml")
    run(folder, "gcc", "-w", "-DSAFETY", "-DNOREDUCE", "-DNOFAIR", f"-DMEMLIM={MEMORY_LIMIT_MIB}",
        *(["-O0", "-DBFS"] if shortest else ["-O1"]), "-o", "pan", "pan.c")
    # -E: it is no error to get stuck. -b: it is one to reach the depth limit.
    text = run(folder, "./pan", "-E", "-b", f"-m{DEPTH_LIMIT}", "-w22")

    violation = re.search(r"assertion violated +!\((\w+)\)", text)
    if violation:
        trail = run(folder, "spin", *options, "-t", "-T", "covol.pml")
        text += "\n".join(re.findall(r"^(?:node \d+|target): .*", trail, re.MULTILINE))
    cut_short = re.search(r"Search not completed|depth too small|MEMLIM|out of memory", text)
    return Report(
        text=text,
        violated=violation and violation[1],
        exhaustive=", errors: 0\n" in text and not cut_short,
        witnessed=frozenset(name for name in WITNESSES if f"printf('{name}')" not in text))
