"""Finds the programs that the benchmarks run."""

import os
import shutil
import sys
from pathlib import Path

BUILD_ID_NOTE = b"\4\0\0\0\x14\0\0\0\3\0\0\0GNU\0"
BUILD_ID_SIZE = 20
KEEPER = "libexec/dayfly/dayfly-keeper"


def built(name: str) -> Path:
    return Path(os.environ["DAYFLY_BUILD"]).resolve() / "bench" / name


def installed(name: str) -> Path:
    return Path(shutil.which(name) or sys.exit(f"bench: {name} is not on PATH"))


def prefix() -> Path:
    """Returns the root directory of the Dayfly installation that is on PATH."""
    return installed("dayfly").parent.parent


def peer_vmm() -> Path | None:
    """Returns the Firecracker that --peer names, if any. Its jailer is in the same directory."""
    path = os.environ.get("DAYFLY_PEER")
    return Path(path) if path else None


def copy_with_keeper(variant: str, folder: Path) -> Path:
    """Copies the installation into `folder`, and returns the path of the copy's dayfly.

    The copy's keeper is replaced with the control that `variant` names. The control is given the
    real keeper's build id, so that both restore the same bake.
    """
    shutil.copytree(prefix(), folder, dirs_exist_ok=True)
    real = (folder / KEEPER).read_bytes()
    control = bytearray(built(f"{variant}-keeper").read_bytes())
    size = len(BUILD_ID_NOTE) + BUILD_ID_SIZE
    source, target = real.index(BUILD_ID_NOTE), control.index(BUILD_ID_NOTE)
    control[target : target + size] = real[source : source + size]
    (folder / KEEPER).write_bytes(control)
    return folder / "bin/dayfly"
