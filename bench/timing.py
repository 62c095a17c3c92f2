"""Times the dayfly command, from its spawn to its exit status."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from counters import Counts, median_counts, read_counts
from programs import built

WARM_UP_RUNS = 5
COUNTED_RUNS = 5
TRUE = ["/bin/true"]
NS_PER_MS = 1e6
# The pause between runs lets the kernel free namespaces, cgroups and io_uring rings, which it does
# only after their last user has exited.
REST_SECONDS = 0.1
TEARDOWN_TIMEOUT_SECONDS = 60

# This maps each timestamp of `dayfly run --timings`, and the exit, to the phase that it ends.
PHASES = {
    "started": "start dayfly",
    "template_opened": "open the template",
    "keeper_started": "start the keeper",
    "restored": "jail and restore the VMM",
    "awake": "wake the guest",
    "finished": "run the command",
    "exited": "exit",
}


@dataclass(frozen=True)
class Run:
    start: int
    end: int
    peak_kib: int
    stdout: list[str]
    stderr: str

    @property
    def ms(self) -> float:
        return (self.end - self.start) / NS_PER_MS

    @property
    def ms_to_restore(self) -> float:
        return float(json.loads(self.stderr)["restored"] - self.start) / NS_PER_MS

    @property
    def phases(self) -> dict[str, float]:
        marks = json.loads(self.stderr) | {"exited": self.end}
        ends = [marks[name] for name in PHASES]
        spans = zip(PHASES.values(), [self.start, *ends[:-1]], ends, strict=True)
        return {name: (end - begin) / NS_PER_MS for name, begin, end in spans}


def time_command(command: Sequence[str | Path], env: Mapping[str, str] | None = None) -> Run:
    """Runs a command and returns its timing. The command must start with bench-stopwatch."""
    # The output goes to files, because a pipe would wake this process in the middle of a run.
    with memory_file() as stdout, memory_file() as stderr:
        status = subprocess.call(
            command, env=env, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr
        )
        words = os.pread(stdout, 1 << 16, 0).decode().split()
        errors = os.pread(stderr, 1 << 16, 0).decode()
    if status != 0:
        sys.exit(errors)
    *output, start, end, peak_kib = words
    return Run(int(start), int(end), int(peak_kib), output, errors)


class Dayfly:
    def __init__(self, program: Path, scratch: Path) -> None:
        """Warms up with a few runs, which bake the template if needed and fill the page cache."""
        self.program = program
        self.stopwatch = Path(shutil.copy(built("bench-stopwatch"), scratch))
        for _ in range(WARM_UP_RUNS):
            self("run", "--", "/bin/true")
            rest()

    def __call__(self, *arguments: str) -> Run:
        return time_command([self.stopwatch, self.program, *arguments])

    def at_once(self, copies: int, *arguments: str) -> Run:
        return time_command([self.stopwatch, "--copies", str(copies), self.program, *arguments])

    def count(self, command: Sequence[str], *flags: str, runs: int = COUNTED_RUNS) -> Counts:
        """Returns the median page faults and VM exits of a create and a first command."""

        def once() -> Counts:
            with self.guest("create", *flags) as guest:
                self("exec", guest.id, "--", *command)
                return read_counts(guest.vmm_pid)

        return median_counts([once() for _ in range(runs)])

    @contextmanager
    def sandbox(self, *flags: str) -> Iterator[Run]:
        created = self("create", *flags)
        try:
            yield created
        finally:
            self("kill", *created.stdout)

    @contextmanager
    def guest(self, *dayfly_args: str) -> Iterator["OurGuest"]:
        """Yields a sandbox made with these dayfly arguments, or with "create" by default."""
        (sandbox,) = self(*dayfly_args or ["create"]).stdout
        try:
            yield OurGuest(self, sandbox)
        finally:
            self("kill", sandbox)


class OurGuest:
    """A Dayfly sandbox with the same interface as PeerGuest."""

    def __init__(self, dayfly: Dayfly, sandbox: str) -> None:
        self.dayfly, self.id = dayfly, sandbox
        self.vsock = Path(os.environ["DAYFLY_HOME"], "run/sandboxes", sandbox, "vsock.sock")

    @property
    def vmm_pid(self) -> int:
        return int(json.loads("".join(self.dayfly("inspect", "--json", self.id).stdout))["vmm_pid"])

    def shell(self, script: str) -> list[str]:
        return self.dayfly("exec", self.id, "--", "sh", "-ec", script).stdout


def available_kib() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("MemAvailable:"))


@contextmanager
def memory_file() -> Iterator[int]:
    fd = os.memfd_create("output")
    try:
        yield fd
    finally:
        os.close(fd)


def await_teardowns(poll_seconds: float) -> None:
    folder = Path(os.environ["DAYFLY_HOME"], "run/sandboxes")
    deadline = time.monotonic() + TEARDOWN_TIMEOUT_SECONDS
    while any(folder.iterdir()):
        if time.monotonic() > deadline:
            sys.exit(f"bench: a sandbox is still alive in {folder}")
        time.sleep(poll_seconds)


def remove_huge_layer() -> None:
    """Removes the huge layer of `base`, so that the next create makes it again."""
    shutil.rmtree(Path(os.environ["DAYFLY_HOME"], "run/huge-layers/base"), ignore_errors=True)


def rest() -> None:
    time.sleep(REST_SECONDS)
    await_teardowns(REST_SECONDS)


def time_creates(runs: int, *programs: Dayfly) -> list[tuple[float, ...]]:
    """Times a create with each program in turn, and returns each program's samples."""

    def once(dayfly: Dayfly) -> float:
        rest()
        with dayfly.sandbox() as created:
            return created.ms

    return list(zip(*[[once(one) for one in programs] for _ in range(runs)], strict=True))
