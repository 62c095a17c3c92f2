#!/usr/bin/python3
"""Checks the includes of C and assembly files against the layout in docs/architecture.md.

There are two rules. A top-level directory includes only itself and what its row of the table in
this program names. Two directories that have the same parent do not include each other.
"""

import argparse
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ANYTHING = (".",)
# The command line and the service reach the library only through its public header.
LIBRARY_CLIENT = ("base", "net", "jailer", "guest", "store", "sandbox/dayfly.h")

# The directories and files that each top-level directory may include, apart from its own.
MAY_INCLUDE: dict[str, tuple[str, ...]] = {
    "base": (),
    "snapshot": ("base",),
    "virtio": ("base", "snapshot"),
    "vmm": ("base", "snapshot", "virtio"),
    "net": ("base",),
    "jailer": ("base",),
    "guest": ("base",),
    "store": ("base", "snapshot", "net"),
    "keeper": ("base", "snapshot", "net", "jailer", "guest", "store"),
    "transfer": ("base", "snapshot", "net", "jailer", "store"),
    "sandbox": ("base", "snapshot", "net", "jailer", "guest", "store", "keeper", "transfer"),
    "cli": LIBRARY_CLIENT,
    "service": LIBRARY_CLIENT,
    "tools": (),
    "sdk": ANYTHING,
    "bench": ANYTHING,
    "tests": ANYTHING,
    "docs": ANYTHING,
    "packaging": ANYTHING,
}

DIRECTIVE = re.compile(r'\s*#\s*include\s*("[^"]+"|<[^>]+>)')


@dataclass(frozen=True)
class Include:
    """A line that includes a file of the project. Both paths are relative to the project's root."""

    source: Path
    line: int
    spelling: str
    target: Path

    def fault(self, rule: str) -> str:
        return f"{self.source}:{self.line}: #include {self.spelling}: {rule}"


def resolve(source: Path, spelling: str) -> Path | None:
    """Returns the file of the project that the compiler would include, or None if there is none.

    The root is on the include path, so <net/policy.h> is the project's and <net/if.h> is not.
    """
    search_path = [source.parent, Path()] if spelling.startswith('"') else [Path()]
    for directory in search_path:
        target = Path(os.path.relpath(directory / spelling[1:-1]))
        if target.is_file() and not target.is_relative_to(".."):
            return target
    return None


def read_includes(source: Path) -> Iterator[Include]:
    for line, text in enumerate(source.read_text(errors="replace").split("\n"), start=1):
        if (match := DIRECTIVE.match(text)) and (target := resolve(source, match[1])):
            yield Include(source, line, match[1], target)


def sibling_directories(include: Include) -> tuple[Path, Path] | None:
    """Returns the two directories with one parent that the include goes from and to.

    Returns None if one file's directory contains the other file.
    """
    parent = Path()
    for ours, theirs in zip(include.source.parent.parts, include.target.parent.parts, strict=False):
        if ours != theirs:
            return parent / ours, parent / theirs
        parent /= ours
    return None


def find_mutual_includes(includes: list[Include]) -> Iterator[str]:
    """Yields a fault for every include between two sibling directories that include each other."""
    crossings = [(one, pair) for one in includes if (pair := sibling_directories(one))]
    pairs = {pair for _, pair in crossings}
    for include, (ours, theirs) in crossings:
        if (theirs, ours) in pairs:
            yield include.fault(f"{ours}/ and {theirs}/ may not include each other")


def find_faults(sources: list[Path]) -> Iterator[str]:
    allowed: list[Include] = []
    for source in sources:
        top = source.parts[0]
        if top not in MAY_INCLUDE:
            yield f"{source}: {top} has no row in the table of tools/check_includes.py"
            continue
        row = (top, *MAY_INCLUDE[top])
        for include in read_includes(source):
            if any(include.target.is_relative_to(entry) for entry in row):
                allowed.append(include)
            else:
                yield include.fault(f"{top}/ may include only {', '.join(row)}")
    # Only allowed includes count here, so one wrong line does not put all the right ones at fault.
    yield from find_mutual_includes(allowed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Run it in the project's root.")
    parser.add_argument("files", nargs="+", metavar="FILE", help="name all of them in one run")
    sources = [Path(os.path.relpath(file)) for file in parser.parse_args().files]
    for source in sources:
        if not source.is_file():
            parser.error(f"{source} is not a file")
    faults = list(find_faults(sources))
    for fault in faults:
        print(fault)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
