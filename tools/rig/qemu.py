"""Finds the rig's QEMU. It must be version 10, because mends.c patches that version's internals."""

import re
import shutil
from pathlib import Path

import debian
from errors import RigError, run_tool

PROGRAM = "qemu-system-x86_64"
VERSION = 10
PACKAGE = debian.Package("trixie", "qemu-system-x86")


def command(tree: Path, mends: Path) -> list[str]:
    """Returns the command that starts QEMU with the library built from mends.c preloaded.

    It uses the system's QEMU if that has the right version. Otherwise it uses Debian 13's, which it
    unpacks into `tree`.
    """
    if not mends.exists():
        raise RigError(f"{mends} does not exist\nhint: run ./dev build")
    # The loader splits LD_PRELOAD at spaces, so the directory goes in LD_LIBRARY_PATH instead.
    if _installed_version() == VERSION:
        return ["env", f"LD_LIBRARY_PATH={mends.parent}", f"LD_PRELOAD={mends.name}", PROGRAM]
    debian.unpack(PACKAGE, tree)
    return [
        *("env", f"QEMU_MODULE_DIR={tree / debian.LIBRARIES}/qemu"),
        *(*debian.loader(tree, mends.parent), "--preload", mends.name),
        *(f"{tree}/usr/bin/{PROGRAM}", "-L", f"{tree}/usr/share/qemu"),
        *("-L", f"{tree}/usr/share/seabios"),
    ]


def _installed_version() -> int:
    if not shutil.which(PROGRAM):
        return 0
    found = re.search(rb"version (\d+)", run_tool(PROGRAM, "--version"))
    return int(found[1]) if found else 0
