"""Times programs from their spawn to their first byte of output, with spawner.c."""

import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import built
from timing import NS_PER_MS, WARM_UP_RUNS

LOG_LINE = re.compile(r"\S+ \[\S+\] \[(\d+)\] (.*)")


@dataclass(frozen=True)
class Run:
    total: float
    # Each phase is named after the log line that ends it.
    phases: dict[str, float]
    page_faults: int


def time_in_turn(runs: int, message: str, *commands: Sequence[str | Path]) -> list[list[Run]]:
    """Runs the commands in turn, sending `message` to each, and returns each command's runs."""
    words = [word for command in commands for word in ("--", *command)]
    with TemporaryDirectory() as folder, open(f"{folder}/log", "a+") as log:
        # The output goes to a file, because a pipe would wake this process in the middle of a run.
        spawner = [str(built("bench-spawner")), str(WARM_UP_RUNS + runs), message]
        status = subprocess.call([*spawner, *words], stdout=log, stderr=log)
        lines = Path(log.name).read_text().splitlines()
    if status != 0:
        sys.exit("\n".join(lines[-5:]))

    results: list[list[Run]] = [[] for _ in commands]
    marks: dict[str, int] = {}
    for line in lines:
        if match := LOG_LINE.fullmatch(line):
            marks[match[2]] = int(match[1])
            continue
        number, start, end, faults = map(int, line.split())
        marks["first instruction"] = end
        begins = [start, *marks.values()]
        phases = {name: (at - begins[i]) / NS_PER_MS for i, (name, at) in enumerate(marks.items())}
        results[number].append(Run((end - start) / NS_PER_MS, phases, faults))
        marks = {}
    return [one[WARM_UP_RUNS:] for one in results]
