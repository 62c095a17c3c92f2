"""Downloads Debian packages for the rig. They are unpacked into the cache, not installed."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from errors import run_tool, say

UNPACK = Path(__file__).resolve().with_name("unpack-package")
LIBRARIES = "usr/lib/x86_64-linux-gnu"


class Package(NamedTuple):
    suite: str
    name: str


def unpack(package: Package, tree: Path, finish: Callable[[Path], None] | None = None) -> None:
    """Unpacks the package and its dependencies into `tree`, unless `tree` already exists.

    The files go into a temporary directory, which is passed to `finish` and then renamed to `tree`.
    The caller must hold the rig's lock.
    """
    if tree.exists():
        return
    say(f"downloading {package.name} of Debian {package.suite} into {tree}")
    partial = tree.with_name(f"{tree.name}.part")
    shutil.rmtree(partial, ignore_errors=True)
    partial.parent.mkdir(parents=True, exist_ok=True)
    run_tool(UNPACK, *package, partial)
    if finish:
        finish(partial)
    partial.rename(tree)


def loader(tree: Path, *more_libraries: Path) -> list[str]:
    """Returns a command prefix that runs a program with the tree's libraries, not the system's."""
    folders = ":".join(map(str, [tree / LIBRARIES, *more_libraries]))
    return [f"{tree / LIBRARIES}/ld-linux-x86-64.so.2", "--library-path", folders]
