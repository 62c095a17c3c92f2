"""The dayfly command with Linux guests, from its spawn to its exit status.

Each run starts on a host that has finished the last one's teardown, except in the row that says
"back to back". The template's files are in the page cache.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import built, copy_without_jail, installed
from report import Measurement, percentile

RUN_TARGET_MS = 30
EXEC_TARGET_MS = 5
JAIL_TARGET_MS = 3
WARM_UP_RUNS = 5
COUNTED_RUNS = 5
NS_PER_MS = 1e6
# The kernel frees namespaces, cgroups and rings after their last user has gone.
REST_SECONDS = 0.1

# What `dayfly run --timings` reports, and the phase that each ends.
PHASES = {
    "started": "start dayfly",
    "template_opened": "open the template",
    "keeper_started": "start the keeper",
    "restored": "jail and restore the VMM",
    "awake": "wake the guest",
    "finished": "run the command",
    "exited": "exit",
}
KVM_COUNTERS = {"pf_taken": "guest page faults", "exits": "VM exits"}


@dataclass(frozen=True)
class Run:
    start: int
    end: int
    stdout: list[str]
    stderr: str

    @property
    def ms(self) -> float:
        return (self.end - self.start) / NS_PER_MS

    @property
    def phases(self) -> dict[str, float]:
        marks = json.loads(self.stderr) | {"exited": self.end}
        ends = [marks[name] for name in PHASES]
        spans = zip(PHASES.values(), [self.start, *ends[:-1]], ends, strict=True)
        return {name: (end - begin) / NS_PER_MS for name, begin, end in spans}


class Dayfly:
    def __init__(self, program: Path, stopwatch: Path) -> None:
        self.program = program
        self.stopwatch = stopwatch

    def __call__(self, *arguments: str) -> Run:
        command: list[str | Path] = [self.stopwatch, self.program, *arguments]
        # Files, since a pipe would wake this process in the midst of a run.
        with memory_file() as stdout, memory_file() as stderr:
            status = subprocess.call(
                command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
            )
            *output, start, end = os.pread(stdout, 1 << 16, 0).decode().split() or ["", ""]
            errors = os.pread(stderr, 1 << 16, 0).decode()
        if status != 0:
            sys.exit(errors)
        return Run(int(start), int(end), output, errors)

    @contextmanager
    def sandbox(self) -> Iterator[Run]:
        created = self("create")
        try:
            yield created
        finally:
            self("kill", *created.stdout)


@contextmanager
def memory_file() -> Iterator[int]:
    fd = os.memfd_create("output")
    try:
        yield fd
    finally:
        os.close(fd)


def rest() -> None:
    folder = Path(os.environ["DAYFLY_HOME"], "run/sandboxes")
    time.sleep(REST_SECONDS)
    while any(folder.iterdir()):
        time.sleep(REST_SECONDS)


def count_guest_work(dayfly: Dayfly) -> dict[str, float]:
    """From KVM's own counters, which exist only while the VM does, and only with debugfs."""
    counts: dict[str, list[int]] = {}
    for _ in range(COUNTED_RUNS):
        with dayfly.sandbox() as created:
            dayfly("exec", *created.stdout, "--", "/bin/true")
            for folder in Path("/sys/kernel/debug/kvm").glob("*-*"):
                for file, name in KVM_COUNTERS.items():
                    counts.setdefault(name, []).append(int((folder / file).read_text()))
    # Another VM on the host would be counted too.
    return {
        name: statistics.median(all) for name, all in counts.items() if len(all) == COUNTED_RUNS
    }


def measure_run(dayfly: Dayfly, clock: str, runs: int) -> list[Measurement]:
    def rested(*flags: str) -> Run:
        rest()
        return dayfly("run", *flags, "--", "/bin/true")

    plain = [rested().ms for _ in range(runs)]
    phased = [rested("--timings").phases for _ in range(runs)]
    crowded = [dayfly("run", "--", "/bin/true").ms for _ in range(runs)]
    rest()
    return [
        Measurement(
            "dayfly run -- /bin/true",
            clock,
            plain,
            target=RUN_TARGET_MS,
            phases={name: [one[name] for one in phased] for name in PHASES.values()},
            counts=count_guest_work(dayfly),
        ),
        Measurement("the same, back to back", clock, crowded),
    ]


def measure_exec(dayfly: Dayfly, clock: str, runs: int) -> Measurement:
    def once(sandbox: list[str]) -> float:
        time.sleep(REST_SECONDS / 10)
        return dayfly("exec", *sandbox, "--", "/bin/true").ms

    with dayfly.sandbox() as created:
        samples = [once(created.stdout) for _ in range(runs)]
    return Measurement("dayfly exec -- /bin/true", clock, samples, target=EXEC_TARGET_MS)


def measure_jail(jailed: Dayfly, control: Dayfly, clock: str, runs: int) -> Measurement:
    def once(dayfly: Dayfly) -> float:
        rest()
        with dayfly.sandbox() as created:
            return created.ms

    ours, bare = zip(*[(once(jailed), once(control)) for _ in range(runs)], strict=True)
    return Measurement(
        "dayfly create",
        clock,
        ours,
        target=percentile(bare, 50) + JAIL_TARGET_MS,
        floor=Measurement("create with no jail, cgroup or seccomp", clock, bare),
    )


def measure(clock: str, runs: int) -> list[Measurement]:
    with TemporaryDirectory() as folder:
        stopwatch = Path(shutil.copy(built("bench-stopwatch"), folder))
        dayfly = Dayfly(installed("dayfly"), stopwatch)
        control = Dayfly(copy_without_jail(Path(folder, "control")), stopwatch)
        for _ in range(WARM_UP_RUNS):
            dayfly("run", "--", "/bin/true")
            control("run", "--", "/bin/true")
        return [
            *measure_run(dayfly, clock, runs),
            measure_exec(dayfly, clock, runs),
            measure_jail(dayfly, control, clock, runs),
        ]
