"""The dayfly command with Linux guests, from its spawn to its exit status.

Each run starts on a host that has finished the last one's teardown, except in the row that says
"back to back". The template's files are in the page cache.
"""

import statistics
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from programs import copy_with_keeper, installed
from report import Measurement, percentile
from timing import PHASES, REST_SECONDS, Dayfly, Run, rest, time_creates

RUN_TARGET_MS = 30
EXEC_TARGET_MS = 5
JAIL_TARGET_MS = 3
COUNTED_RUNS = 5
KVM_COUNTERS = {"pf_taken": "guest page faults", "exits": "VM exits"}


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
    ours, bare = time_creates(runs, jailed, control)
    return Measurement(
        "dayfly create",
        clock,
        ours,
        target=percentile(bare, 50) + JAIL_TARGET_MS,
        floor=Measurement("create with no jail, cgroup or seccomp", clock, bare),
    )


def measure(clock: str, runs: int) -> list[Measurement]:
    with TemporaryDirectory() as folder:
        dayfly = Dayfly(installed("dayfly"), Path(folder))
        control = Dayfly(copy_with_keeper("unjailed", Path(folder, "control")), Path(folder))
        return [
            *measure_run(dayfly, clock, runs),
            measure_exec(dayfly, clock, runs),
            measure_jail(dayfly, control, clock, runs),
        ]
