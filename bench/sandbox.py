"""Times the dayfly command with Linux guests, from its spawn to its exit.

Unless its row says otherwise, each run starts after the previous run's teardown has finished, and
with the template's files in the page cache.
"""

import os
import time
from contextlib import ExitStack
from pathlib import Path

from counters import Counts, median_counts
from peer import Peer
from programs import copy_with_keeper
from report import Measurement, percentile
from setting import Setting
from timing import (
    NS_PER_MS,
    PHASES,
    REST_SECONDS,
    TRUE,
    WARM_UP_RUNS,
    Dayfly,
    Run,
    await_teardowns,
    remove_huge_layer,
    rest,
    time_creates,
)

RUN_TARGET_MS = 12
TAIL_TARGET = 1.5
PEER_TARGET, PEER_EARLY_TARGET = 0.35, 0.5
COLD_RUNS = 3
EXEC_TARGET_MS = 5
JAIL_TARGET_MS = 3
BURST, BURST_RUNS, BURST_TARGET_RATIO = 100, 3, 1.3


def time_peer(peer: Peer) -> tuple[float, float, Counts]:
    """Returns the peer's ms until the result, its ms until the guest runs, and its counts.

    The launcher's own startup is not counted.
    """
    rest()
    with peer.restore() as guest:
        whole, early = (guest.ms_between("started", end) for end in ("finished", "restored"))
        return whole, early, guest.counts()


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
        counts=setting.dayfly.count(TRUE),
    )
    early = Measurement(
        "the part before the guest runs", setting.clock, [one.ms_to_restore for one in timed]
    )
    tail = [percentile(plain, 99) / whole.p50]
    their_counts = median_counts([one[2] for one in theirs])
    return [
        whole.beside([one[0] for one in theirs], PEER_TARGET, counts=their_counts),
        Measurement("its p99 over its p50", setting.clock, tail, TAIL_TARGET, unit="x"),
        early.beside([one[1] for one in theirs], PEER_EARLY_TARGET),
    ]


def time_peer_burst(peer: Peer) -> float:
    """Returns the ms from the first launcher's start to the last result.

    The guests stay until all have answered, so the peer's time includes no teardown. But it
    includes starting each launcher from Python.
    """
    rest()
    with ExitStack() as alive:
        guests = [alive.enter_context(peer.restore(wait=False)) for _ in range(BURST)]
        starts, ends = ([one.marks[name] for one in guests] for name in ("started", "finished"))
    return (max(ends) - min(starts)) / NS_PER_MS


def measure_burst(setting: Setting, lone: Measurement) -> Measurement:
    def once() -> float:
        rest()
        return setting.dayfly.at_once(BURST, "run", "--", *TRUE).ms

    turns = range(min(setting.runs, BURST_RUNS))
    floor = Measurement(f"{BURST} times a lone create", setting.clock, [BURST * lone.p50])
    return Measurement(
        f"{BURST} creates at once, to the last result",
        setting.clock,
        [once() for _ in turns],
        BURST_TARGET_RATIO * floor.p50,
        floor=floor,
    ).beside([time_peer_burst(setting.peer)] if setting.peer else [], None)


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

    The template's huge layer is removed too, as after a restart of the host, so the run makes it
    again. The wait for the disk is real time, even on the counted clock.
    """

    def once() -> float:
        rest()
        remove_huge_layer()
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
    creates = measure_run(setting)
    return [
        *creates,
        measure_burst(setting, creates[0]),
        measure_rate(setting),
        measure_exec(dayfly, clock, runs),
        measure_jail(dayfly, control, clock, runs),
        measure_cold(setting),
    ]
