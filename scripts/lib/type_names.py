"""Finds two C++ types of one name in one namespace, whose members the linker would silently mix.

It relies on clang-format's layout: a namespace and the types directly in it start in column 1.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LANDMARK = re.compile(
    r"^namespace (?P<opens>[\w:]*) ?\{$"
    r"|^(?P<closes>\})  // namespace"
    r"|^(?:class|struct|union|enum(?: class)?) (?:\[\[\w+\]\] |alignas\(\w+\) )*"
    r"(?P<defines>\w+)(?: final)?\s+[:{]",
    re.MULTILINE)


def definitions(text: str) -> Iterator[tuple[str, int]]:
    """The full name and the line of each type that is outside unnamed namespaces."""
    namespaces: list[str] = []
    for found in LANDMARK.finditer(text):
        if found["opens"] is not None:
            namespaces.append(found["opens"])
        elif found["closes"]:
            del namespaces[-1:]
        elif all(namespaces):
            yield "::".join([*namespaces, found["defines"]]), text.count("\n", 0, found.start()) + 1


def main(folders: list[str]) -> int:
    places: dict[str, str] = {}
    status = 0
    for file in sorted(file for folder in folders for pattern in ("*.h", "*.cpp")
                       for file in Path(folder).rglob(pattern)):
        for name, line in definitions(file.read_text(encoding="utf-8")):
            place = f"{file}:{line}"
            if places.setdefault(name, place) != place:
                print(f"{place}: {name} is also defined at {places[name]}; rename one, or move it "
                      "into an unnamed namespace")
                status = 1
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
