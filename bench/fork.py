"""From the call of dayfly_fork to the result of a first command in each child.

Each run has a new parent, which has just written 16 MiB into a file in its memory.
"""

import json
import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import built, installed
from report import Measurement, percentile
from timing import NS_PER_MS, REST_SECONDS, Dayfly

TARGET_MS = 70
LARGE_AND_DEEP_RATIO = 1.5
FURTHER_CHILD_TARGET_MS = 30
WRITTEN_MIB = 16
# A layer of this size goes to the disk, and does not stay in memory.
MUCH_MIB = 64
DEPTH = 20
BROOD = 9
LARGE_TEMPLATE = "bench-4g"
# A run takes seconds in the rig, and the counted clock hardly varies.
RUNS_MAX = 10

PHASES = {
    "frozen": "freeze the parent, and write its layer",
    "restored": "jail and restore the VMM",
    "awake": "wake the guest",
    "finished": "run the command",
}


@dataclass(frozen=True)
class Fork:
    ms: float
    phases: dict[str, float]
    pause_ms: float
    kib_for_each_child: float


def available_kib() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("MemAvailable:"))


class Bench:
    def __init__(self, scratch: Path) -> None:
        self.dayfly = Dayfly(installed("dayfly"), scratch)
        self.forker = shutil.copy(built("bench-forker"), scratch)
        self.written_mib = WRITTEN_MIB
        self.environment = os.environ | {"DAYFLY_PREFIX": str(installed("dayfly").parent.parent)}

    @contextmanager
    def writer(self, *making: str) -> Iterator[str]:
        """Makes a sandbox with that command line, and has it write."""
        (sandbox,) = self.dayfly(*making).stdout
        try:
            script = f"yes | head -c {self.written_mib}M >/dev/shm/written"
            self.dayfly("exec", sandbox, "--", "sh", "-c", script)
            yield sandbox
        finally:
            self.dayfly("kill", sandbox)

    def fork(self, count: int, *making: str) -> Fork:
        with self.writer(*making) as parent:
            time.sleep(REST_SECONDS)
            before = available_kib()
            command = [self.forker, parent, str(count)]
            marks = json.loads(subprocess.check_output(command, env=self.environment))
            used = before - available_kib()
            self.dayfly("kill", *marks["ids"])
        spans = [end - start for start, end in pairwise(marks[key] for key in ["called", *PHASES])]
        phases = {name: ns / NS_PER_MS for name, ns in zip(PHASES.values(), spans, strict=True)}
        return Fork(sum(spans) / NS_PER_MS, phases, marks["pause"] / NS_PER_MS, used / count)

    def forks(self, runs: int, count: int, *making: str) -> list[Fork]:
        self.fork(count, *making)
        return [self.fork(count, *making) for _ in range(runs)]

    def large_forks(self, runs: int) -> list[Fork]:
        self.dayfly("template", "build", LARGE_TEMPLATE, "--memory", "4G")
        try:
            return self.forks(runs, 1, "create", "--template", LARGE_TEMPLATE)
        finally:
            self.dayfly("template", "rm", LARGE_TEMPLATE)

    def deep_forks(self, runs: int) -> list[Fork]:
        """Each ancestor has written as much as the parent, and is still there."""
        with ExitStack() as ancestors:
            making = ["create"]
            for _ in range(DEPTH):
                making = ["fork", ancestors.enter_context(self.writer(*making))]
            forks = self.forks(runs, 1, *making)
        return forks


def describe(name: str, clock: str, forks: list[Fork], target: float | None) -> Measurement:
    phases = {phase: [one.phases[phase] for one in forks] for phase in PHASES.values()}
    phases["of the first, the parent's pause"] = [one.pause_ms for one in forks]
    return Measurement(name, clock, [one.ms for one in forks], target, phases)


def measure(clock: str, runs: int) -> list[Measurement]:
    runs = min(runs, RUNS_MAX)
    with TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        plain = describe("fork, and /bin/true", clock, bench.forks(runs, 1, "create"), TARGET_MS)
        broods = bench.forks(runs, BROOD, "create")
        large, deep = bench.large_forks(runs), bench.deep_forks(runs)
        bench.written_mib = MUCH_MIB
        heavy = bench.forks(runs, 1, "create")

    allowed = LARGE_AND_DEEP_RATIO * percentile(plain.samples, 50)
    kib = statistics.median(one.kib_for_each_child for one in broods)
    return [
        plain,
        describe("the same, 4 GiB guest", clock, large, allowed),
        describe(f"the same, at depth {DEPTH}", clock, deep, allowed),
        describe(f"the same, with {MUCH_MIB} MiB written", clock, heavy, None),
        Measurement(
            f"each further child, of {BROOD}",
            clock,
            [(one.ms - plain.p50) / (BROOD - 1) for one in broods],
            FURTHER_CHILD_TARGET_MS,
            counts={"KiB of host memory for each child": kib},
        ),
    ]
