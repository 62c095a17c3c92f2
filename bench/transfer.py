"""Times moving snapshots from one DAYFLY_HOME to another through SeaweedFS, over loopback.

Both homes and the store already have the template. No guest runs: this module writes each snapshot
itself, with a layer of scattered runs of pages that the store has never seen.
"""

import json
import os
import random
import resource
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from programs import built, installed
from report import Measurement
from setting import Setting
from timing import REST_SECONDS, Run, time_command

sys.path.append(str(Path(__file__).parents[1] / "tests/support"))
from layer_file import PAGE
from seaweed import Seaweed
from synthetic import MIB, Runs, Template

MEMORY_MIB, DISK_MIB = 512, 8192
# These are roughly the amounts of nonzero data in the `base` template.
TEMPLATE_MEMORY_MIB, TEMPLATE_DISK_MIB = 96, 208
CHANGE_MIB, GROWTH = 16, 10
TARGET_MS, TARGET_BYTES_RATIO = 500, 1.2
RUN_PAGES = (1, 1, 1, 2, 2, 4, 8, 16, 64)
RUNS_MAX = 20
RULES = """
table inet bench {{
    counter moved {{}}
    chain output {{
        type filter hook output priority 0
        tcp dport {port} counter name moved
        tcp sport {port} counter name moved
    }}
}}
"""


class Content:
    """Generates the contents of synthetic memory and disks.

    A quarter of the pages are random bytes. The rest consist of 8-byte words, some of which are far
    more common than others.
    """

    def __init__(self) -> None:
        self.random = random.Random(1)
        words = [self.random.randbytes(2 + rank % 5).ljust(8, b"\0") for rank in range(1 << 14)]
        weights = [1 / rank for rank in range(1, len(words) + 1)]
        text = b"".join(self.random.choices(words, weights, k=CHANGE_MIB * MIB // 8))
        self.pool = b"".join(
            self.random.randbytes(PAGE) if self.random.random() < 0.25 else text[at : at + PAGE]
            for at in range(0, len(text), PAGE)
        )

    def _fresh(self) -> bytes:
        """Returns the pool with its byte values permuted.

        The result compresses as well as the pool does, but has no chunk that the store has seen.
        """
        return self.pool.translate(bytes([0, *self.random.sample(range(1, 256), 255)]))

    def scatter(self, mib: int, image_mib: int) -> Runs:
        data = b"".join(self._fresh() for _ in range(mib // CHANGE_MIB))
        pages = len(data) // PAGE
        starts = [0]
        while (end := starts[-1] + self.random.choice(RUN_PAGES)) < pages:
            starts.append(end)
        gaps = sorted(self.random.sample(range(image_mib * MIB // PAGE - pages), len(starts)))
        spans = zip(gaps, starts, [*starts[1:], pages], strict=True)
        return {gap + start: data[start * PAGE : end * PAGE] for gap, start, end in spans}


@dataclass(frozen=True)
class Move:
    push: Run
    pull: Run
    # `pushed` and `pulled` are ratios: the bytes in that direction's packets, divided by
    # `compressed`, which is the size of the change as a single zstd stream.
    pushed: float
    pulled: float
    compressed: int
    our_cpu_ms: float
    store_cpu_ms: float


class Hosts:
    def __init__(self, folder: Path, store: Seaweed) -> None:
        self.homes, self.store, self.content = (folder / "a", folder / "b"), store, Content()
        memory = self.content.scatter(TEMPLATE_MEMORY_MIB, MEMORY_MIB)
        disk = self.content.scatter(TEMPLATE_DISK_MIB, DISK_MIB)
        self.template = Template(self.homes[0], "bench", (MEMORY_MIB, DISK_MIB), memory, disk)
        self.url = f"s3://{store.bucket}/bench/"
        self.dayfly(0, "template", "push", "bench", self.url)
        self.dayfly(1, "template", "pull", self.url + "bench")

    def dayfly(self, host: int, *arguments: str) -> Run:
        env = {"DAYFLY_HOME": str(self.homes[host]), **self.store.environment}
        return time_command([built("bench-stopwatch"), installed("dayfly"), *arguments], env)

    def cpu_ms(self) -> tuple[float, float]:
        """Returns the CPU ms used so far by the commands that have exited, and by the store."""
        assert self.store.process
        ended = resource.getrusage(resource.RUSAGE_CHILDREN)
        ticks = Path(f"/proc/{self.store.process.pid}/stat").read_text().split()[13:15]
        store = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        return 1000 * (ended.ru_utime + ended.ru_stime), 1000 * store

    def step(self, host: int, *arguments: str) -> tuple[Run, int, float, float]:
        """Runs dayfly. Returns the run, the bytes moved, and Dayfly's and the store's CPU ms."""
        time.sleep(REST_SECONDS)
        moved, before = bytes_moved(), self.cpu_ms()
        run = self.dayfly(host, *arguments)
        after = self.cpu_ms()
        return run, bytes_moved() - moved, after[0] - before[0], after[1] - before[1]

    def move(self, mib: int) -> Move:
        change = self.content.scatter(mib, MEMORY_MIB)
        packed = subprocess.check_output(["zstd", "-3"], input=b"".join(change.values()))
        name = f"change-{self.content.random.getrandbits(32):08x}"
        self.template.snapshot(name, change, {})
        # Sync first, because a real snapshot is already on disk before anyone can push it.
        os.sync()
        push, pushed, *push_cpu = self.step(0, "snapshot", "push", name, self.url)
        pull, pulled, *pull_cpu = self.step(1, "snapshot", "pull", self.url + name)
        layers = [home / "snapshots" / name / "memory.1" for home in self.homes]
        subprocess.check_call(["cmp", *layers])
        for host in range(len(self.homes)):
            self.dayfly(host, "snapshot", "rm", name)
        cpu = [sum(pair) for pair in zip(push_cpu, pull_cpu, strict=True)]
        return Move(push, pull, pushed / len(packed), pulled / len(packed), len(packed), *cpu)


def bytes_moved() -> int:
    listing = subprocess.check_output("nft --json list counter inet bench moved".split())
    return int(json.loads(listing)["nftables"][-1]["counter"]["bytes"])


@contextmanager
def counting(port: int) -> Iterator[None]:
    subprocess.run(["nft", "-f", "-"], input=RULES.format(port=port), text=True, check=True)
    try:
        yield
    finally:
        subprocess.check_call("nft delete table inet bench".split())


def summarize(clock: str, mib: int, moves: list[Move]) -> list[Measurement]:
    has_target = mib == CHANGE_MIB
    return [
        Measurement(
            f"push plus pull, {mib} MiB changed",
            clock,
            [move.push.ms + move.pull.ms for move in moves],
            target=TARGET_MS if has_target else None,
            phases={
                "push": [move.push.ms for move in moves],
                "pull": [move.pull.ms for move in moves],
            },
            counts={
                "processor ms, Dayfly": statistics.median(move.our_cpu_ms for move in moves),
                "processor ms, the store": statistics.median(move.store_cpu_ms for move in moves),
                "peak KiB, push": max(move.push.peak_kib for move in moves),
                "peak KiB, pull": max(move.pull.peak_kib for move in moves),
            },
        ),
        Measurement(
            f"bytes moved each way over the compressed change, {mib} MiB",
            clock,
            [max(move.pushed, move.pulled) for move in moves],
            target=TARGET_BYTES_RATIO if has_target else None,
            phases={
                "push": [move.pushed for move in moves],
                "pull": [move.pulled for move in moves],
            },
            counts={"compressed bytes": statistics.median(move.compressed for move in moves)},
            unit="x",
        ),
    ]


def measure(setting: Setting) -> list[Measurement]:
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("bench: transfer runs only under tools/sealed")
    folder, runs = setting.scratch / "transfer", min(setting.runs, RUNS_MAX)
    measured = []
    with Seaweed(folder / "store") as store, counting(store.port):
        hosts = Hosts(folder, store)
        hosts.move(CHANGE_MIB)
        for mib, count in ((CHANGE_MIB, runs), (GROWTH * CHANGE_MIB, max(runs // 2, 1))):
            measured += summarize(setting.clock, mib, [hosts.move(mib) for _ in range(count)])
    return measured
