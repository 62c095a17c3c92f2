"""Times the dayfly command with Linux guests, from its spawn to its exit.

Unless its row says otherwise, each run starts after the previous run's teardown has finished, and
with the template's files in the page cache.
"""

import os
import statistics
import time
from pathlib import Path

from peer import Peer
from programs import copy_with_keeper
from report import Measurement, percentile
from setting import Setting
from timing import (
    NS_PER_MS,
    PHASES,
    REST_SECONDS,
    WARM_UP_RUNS,
    Dayfly,
    Run,
    await_teardowns,
    rest,
    time_creates,
)

RUN_TARGET_MS = 20
TAIL_TARGET = 1.5
PEER_TARGET, PEER_EARLY_TARGET = 0.7, 0.5
COLD_RUNS = 3
EXEC_TARGET_MS = 5
JAIL_TARGET_MS = 3
COUNTED_RUNS = 5
KVM_COUNTERS = {"pf_taken": "guest page faults", "exits": "VM exits"}


def count_guest_work(dayfly: Dayfly) -> dict[str, float]:
    """Returns the median page faults and VM exits of a create and a first command.

    They come from KVM's counters in debugfs, which exist only while the VM does. If debugfs is not
    mounted, the result is empty.
    """
    counts: dict[str, list[int]] = {}
    for _ in range(COUNTED_RUNS):
        with dayfly.sandbox() as created:
            dayfly("exec", *created.stdout, "--", "/bin/true")
            for folder in Path("/sys/kernel/debug/kvm").glob("*-*"):
                for file, name in KVM_COUNTERS.items():
                    counts.setdefault(name, []).append(int((folder / file).read_text()))
    # Extra samples mean that another VM on the host was counted too, so such a counter is dropped.
    return {
        name: statistics.median(all) for name, all in counts.items() if len(all) == COUNTED_RUNS
    }


def time_peer(peer: Peer) -> tuple[float, float]:
    """Returns the peer's ms until the command's result, and its ms until the guest runs.

    The launcher's own startup is not counted.
    """
    rest()
    with peer.restore() as guest:
        marks = guest.marks
    return (marks["finished"] - marks["started"]) / NS_PER_MS, (
        marks["restored"] - marks["started"]
    ) / NS_PER_MS


def measure_run(setting: Setting) -> list[Measurement]:
    def rested(*flags: str) -> Run:
        rest()
        return setting.dayfly("run", *flags, "--", "/bin/true")

    plain, timed, theirs = [], [], []
    for turn in range(-WARM_UP_RUNS, setting.runs):
        plain.append(rested().ms)
        timed.append(rested("--timings"))
        theirs += [time_peer(setting.peer)] if setting.peer else []
        if turn == -1:
            plain, timed, theirs = [], [], []
    rest()

    whole = Measurement(
        "create to the result of /bin/true",
        setting.clock,
        plain,
        target=RUN_TARGET_MS,
        phases={name: [one.phases[name] for one in timed] for name in PHASES.values()},
        counts=count_guest_work(setting.dayfly),
    )
    early = Measurement(
        "the part before the guest runs", setting.clock, [one.ms_to_restore for one in timed]
    )
    tail = [percentile(plain, 99) / whole.p50]
    return [
        whole.beside([one[0] for one in theirs], PEER_TARGET),
        Measurement("its p99 over its p50", setting.clock, tail, TAIL_TARGET, unit="x"),
        early.beside([one[1] for one in theirs], PEER_EARLY_TARGET),
    ]


def measure_rate(setting: Setting) -> Measurement:
    rest()
    start = time.monotonic()
    for _ in range(setting.runs):
        setting.dayfly("run", "--", "/bin/true")
    await_teardowns(REST_SECONDS / 20)
    rate = setting.runs / (time.monotonic() - start)
    return Measurement("runs back to back, with teardowns", setting.clock, [rate], unit="/s")


def measure_cold(setting: Setting) -> Measurement:
    """Times a run after evicting the template's files, and no others, from the page cache.

    The wait for the disk is real time, even on the counted clock.
    """

    def once() -> float:
        rest()
        for path in Path(os.environ["DAYFLY_HOME"], "templates/base").rglob("*"):
            fd = os.open(path, os.O_RDONLY)
            os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(fd)
        return setting.dayfly("run", "--", "/bin/true").ms

    samples = [once() for _ in range(COLD_RUNS)]
    return Measurement("a run with the template out of the page cache", setting.clock, samples)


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


def measure(setting: Setting) -> list[Measurement]:
    dayfly, clock, runs = setting.dayfly, setting.clock, setting.runs
    control = Dayfly(copy_with_keeper("unjailed", setting.scratch / "unjailed"), setting.scratch)
    return [
        *measure_run(setting),
        measure_rate(setting),
        measure_exec(dayfly, clock, runs),
        measure_jail(dayfly, control, clock, runs),
        measure_cold(setting),
    ]
