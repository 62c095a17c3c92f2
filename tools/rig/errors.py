"""Reports the rig's own failures, so that they can be told apart from the job's."""

import subprocess
import sys
from pathlib import Path

EXIT_TIMEOUT = 124
EXIT_FAILURE = 125


class RigError(Exception):
    def __init__(self, message: str, status: int = EXIT_FAILURE) -> None:
        super().__init__(message)
        self.status = status


def say(message: str) -> None:
    print(f"rig: {message}", file=sys.stderr, flush=True)


def run_tool(*argv: str | Path, cwd: Path | None = None, ok: tuple[int, ...] = (0,)) -> bytes:
    """Runs a tool and returns its stdout. The tool does not touch the job's standard streams."""
    done = subprocess.run(argv, cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if done.returncode not in ok:
        detail = (done.stderr or done.stdout).decode(errors="replace").strip()
        raise RigError(f"{' '.join(map(str, argv))} failed:\n{detail}")
    return done.stdout
