"""Times a fork, from the call of dayfly_fork to the result of a first command in each child.

Each run has a new parent, which has just written 16 MiB to a file in its memory.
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

from counters import Counts, median_counts, read_counts
from peer import Peer, PeerGuest
from programs import built, prefix
from report import Measurement, percentile
from setting import Setting
from timing import NS_PER_MS, REST_SECONDS, TRUE, OurGuest, available_kib

TARGET_MS = 28
PEER_FULL_TARGET, PEER_DIFF_TARGET, PEER_PAUSE_TARGET = 0.2, 0.5, 0.1
LARGE_AND_DEEP_RATIO = 1.5
FURTHER_CHILD_TARGET_MS = 12
WRITTEN_MIB = 16
# A layer of this size is too large for a memfd, so the keeper writes it to disk.
HEAVY_WRITTEN_MIB, HEAVY_TARGET_MS = 64, 45
HEAVIEST_WRITTEN_MIB, HEAVIEST_PEER_TARGET = 256, 0.33
READ_ALL = ["sh", "-c", "cat /dev/shm/written >/dev/null"]
DEPTH = 20
MANY_CHILDREN = 9
PAUSED_GUEST_MIB, PAUSED_WRITTEN_MIB = 1024, 512
# Memory is measured after this long, when the layer is complete.
SETTLE_SECONDS = 0.3
# A few runs are enough: a run takes seconds in the rig, and the counted clock hardly varies.
RUNS_MAX, PEER_RUNS_MAX = 10, 3

PHASES = {
    "frozen": "freeze the parent, and begin its layer",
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
    counts: Counts


def write(guest: OurGuest | PeerGuest, mib: int) -> None:
    """Dirties `mib` MiB of the guest's memory by writing to tmpfs.

    A large amount is split over two mounts, because each holds less than half of the memory.
    """
    folders = ["/dev/shm"] if mib <= HEAVY_WRITTEN_MIB else ["/dev/shm", "/run"]
    for folder in folders:
        guest.shell(f"yes | head -c {mib // len(folders)}M >{folder}/written")


class Bench:
    def __init__(self, setting: Setting) -> None:
        self.dayfly = setting.dayfly
        self.forker = shutil.copy(built("bench-forker"), setting.scratch)
        self.written_mib, self.command = WRITTEN_MIB, TRUE
        self.environment = os.environ | {"DAYFLY_PREFIX": str(prefix())}

    @contextmanager
    def writer(self, *dayfly_args: str) -> Iterator[str]:
        """Makes a sandbox with these dayfly arguments, dirties its memory, and yields its id."""
        with self.dayfly.guest(*dayfly_args) as guest:
            write(guest, self.written_mib)
            yield guest.id

    def fork(self, count: int, *dayfly_args: str) -> Fork:
        with self.writer(*dayfly_args) as parent:
            time.sleep(REST_SECONDS)
            before = available_kib()
            command = [self.forker, parent, str(count), *self.command]
            marks = json.loads(subprocess.check_output(command, env=self.environment))
            counts = read_counts(OurGuest(self.dayfly, marks["ids"][0]).vmm_pid)
            time.sleep(SETTLE_SECONDS)
            used = before - available_kib()
            self.dayfly("kill", *marks["ids"])
        spans = [end - start for start, end in pairwise(marks[key] for key in ["called", *PHASES])]
        phases = {name: ns / NS_PER_MS for name, ns in zip(PHASES.values(), spans, strict=True)}
        pause_ms = marks["pause"] / NS_PER_MS
        return Fork(sum(spans) / NS_PER_MS, phases, pause_ms, used / count, counts)

    def forks(self, runs: int, count: int, *dayfly_args: str) -> list[Fork]:
        self.fork(count, *dayfly_args)
        return [self.fork(count, *dayfly_args) for _ in range(runs)]

    def deep_forks(self, runs: int) -> list[Fork]:
        """Times forks of a parent with DEPTH live ancestors, which each wrote as much as it did."""
        with ExitStack() as ancestors:
            dayfly_args = ["create"]
            for _ in range(DEPTH):
                dayfly_args = ["fork", ancestors.enter_context(self.writer(*dayfly_args))]
            forks = self.forks(runs, 1, *dayfly_args)
        return forks


def describe(name: str, clock: str, forks: list[Fork], target: float | None) -> Measurement:
    phases = {phase: [one.phases[phase] for one in forks] for phase in PHASES.values()}
    phases["of the first, the parent's pause"] = [one.pause_ms for one in forks]
    counts = median_counts([one.counts for one in forks])
    return Measurement(name, clock, [one.ms for one in forks], target, phases, counts)


def fork_peer(peer: Peer, kind: str, bench: Bench) -> tuple[float, Counts]:
    """Returns the ms that the peer takes to snapshot a guest, restore it and run the command.

    A diff snapshot is written over a copy of the bake's memory. Making that copy is not timed.
    """
    folder = peer.new_folder()
    with peer.restore(tracked=kind == "Diff") as parent:
        if kind == "Diff":
            peer.copy(peer.baked / "memory", folder / "memory")
        write(parent, bench.written_mib)
        time.sleep(REST_SECONDS)
        start, end = parent.save(folder, kind)
        with peer.restore(folder, command=bench.command) as child:
            ms = (end - start) / NS_PER_MS + child.ms_between("started", "finished")
            counts = child.counts()
    shutil.rmtree(folder)
    return ms, counts


def beside_peer(
    ours: Measurement, setting: Setting, kind: str, bench: Bench, at_most: float | None
) -> Measurement:
    peer, turns = setting.peer_in_memory, range(min(setting.runs, PEER_RUNS_MAX))
    theirs = [fork_peer(peer, kind, bench) for _ in turns] if peer else []
    how = f"{kind.lower()} snapshot, load and command"
    counts = median_counts([counts for _, counts in theirs])
    return ours.beside([ms for ms, _ in theirs], at_most, how, counts)


def pause_peer(peer: Peer) -> float:
    folder = peer.new_folder()
    with peer.boot(PAUSED_GUEST_MIB) as guest:
        write(guest, PAUSED_WRITTEN_MIB)
        start, end = guest.save(folder)
    shutil.rmtree(folder)
    return (end - start) / NS_PER_MS


def measure_pause(setting: Setting, bench: Bench) -> Measurement:
    """Measures the parent's pause once for each VMM, because a run takes minutes in the rig."""
    bench.written_mib = PAUSED_WRITTEN_MIB
    with setting.template(f"{PAUSED_GUEST_MIB}M") as template:
        ours = bench.fork(1, "create", "--template", template).pause_ms
    name = f"the parent's pause, with {PAUSED_WRITTEN_MIB} MiB written"
    theirs = [pause_peer(setting.peer_in_memory)] if setting.peer_in_memory else []
    return Measurement(name, setting.clock, [ours]).beside(
        theirs, PEER_PAUSE_TARGET, "its pause for a full snapshot"
    )


def measure_heavy(setting: Setting, bench: Bench, runs: int) -> list[Measurement]:
    """The last row is the worst case for deferring the layer, since the child needs all of it."""
    rows = [
        (HEAVY_WRITTEN_MIB, TRUE, "", HEAVY_TARGET_MS, None),
        (HEAVIEST_WRITTEN_MIB, TRUE, "", None, HEAVIEST_PEER_TARGET),
        (HEAVY_WRITTEN_MIB, READ_ALL, ", which the child reads", None, None),
    ]
    measured = []
    for mib, command, remark, target, peer_target in rows:
        bench.written_mib, bench.command = mib, command
        name = f"a fork with {mib} MiB written{remark}"
        ours = describe(name, setting.clock, bench.forks(runs, 1, "create"), target)
        measured.append(beside_peer(ours, setting, "Diff", bench, peer_target))
    bench.command = TRUE
    return measured


def measure(setting: Setting) -> list[Measurement]:
    clock, runs, bench = setting.clock, min(setting.runs, RUNS_MAX), Bench(setting)
    plain = describe("fork, and /bin/true", clock, bench.forks(runs, 1, "create"), TARGET_MS)
    wide = bench.forks(runs, MANY_CHILDREN, "create")
    with setting.template("4G") as template:
        large = bench.forks(runs, 1, "create", "--template", template)
    deep = bench.deep_forks(runs)

    allowed = LARGE_AND_DEEP_RATIO * percentile(plain.samples, 50)
    again = Measurement("the same, beside a full snapshot", clock, plain.samples)
    beside_full = beside_peer(again, setting, "Full", bench, PEER_FULL_TARGET)
    kib = statistics.median(one.kib_for_each_child for one in wide)
    return [
        beside_peer(plain, setting, "Diff", bench, PEER_DIFF_TARGET),
        *[beside_full] * bool(beside_full.peer),
        describe("the same, 4 GiB guest", clock, large, allowed),
        describe(f"the same, at depth {DEPTH}", clock, deep, allowed),
        Measurement(
            f"each further child, of {MANY_CHILDREN}",
            clock,
            [(one.ms - plain.p50) / (MANY_CHILDREN - 1) for one in wide],
            FURTHER_CHILD_TARGET_MS,
            counts={"KiB of host memory for each child": kib},
        ),
        *measure_heavy(setting, bench, runs),
        measure_pause(setting, bench),
    ]
