"""Times checkpoints, restores and diffs, each from the spawn of `dayfly` to its exit."""

import json
import statistics
import time
from dataclasses import dataclass
from pathlib import Path

from report import Measurement, percentile
from setting import Setting
from timing import REST_SECONDS, TRUE, Dayfly, OurGuest, rest

CHECKPOINT_TARGET_MS, DIFF_TARGET_MS = 10, 1500
RESTORE_RATIO = 1.3
TURNS, COMPARED_TURNS = 200, 40
# An agent thinks for at least this long between two tool calls.
THINKING_SECONDS = 0.5
FILES, CHANGED_FILES, DIFF_RUNS = 50_000, 10, 3

MAKE_FILES = """
import os, sys
for number in range(int(sys.argv[1])):
    if number % 100 == 0:
        os.mkdir(folder := f"d{number // 100}")
    with open(f"{folder}/f{number % 100}", "w") as file:
        file.write("old")
"""


@dataclass(frozen=True)
class Turn:
    checkpoint_ms: float
    restore_ms: float
    mib: float


def private_mib(dayfly: Dayfly, sandbox: str) -> float:
    info = json.loads("".join(dayfly("inspect", "--json", sandbox).stdout))
    status = Path(f"/proc/{info['keeper_pid']}/status").read_text()
    keeper_kib = int(status.partition("RssAnon:")[2].split()[0])
    return float(info["memory_used_bytes"] / 2**20 + keeper_kib / 1024)


def take_turn(guest: OurGuest, number: int) -> Turn:
    dayfly = guest.dayfly
    guest.shell(f"echo {number} >file")
    time.sleep(REST_SECONDS)
    taken = dayfly("checkpoint", "create", guest.id)
    time.sleep(THINKING_SECONDS)
    restored = dayfly("restore", guest.id, "--checkpoint", *taken.stdout)
    ran = dayfly("exec", guest.id, "--", *TRUE)
    time.sleep(THINKING_SECONDS)
    return Turn(taken.ms, restored.ms + ran.ms, private_mib(dayfly, guest.id))


def time_create(dayfly: Dayfly) -> float:
    rest()
    with dayfly.sandbox() as created:
        return created.ms + dayfly("exec", *created.stdout, "--", *TRUE).ms


def time_diffs(dayfly: Dayfly, files: int) -> list[float]:
    with dayfly.guest() as parent:
        dayfly("exec", parent.id, "--", "python3", "-c", MAKE_FILES, str(files))
        parent.shell("sync")

        def once() -> float:
            with dayfly.guest("fork", parent.id) as child:
                child.shell(f"for n in $(seq {CHANGED_FILES}); do printf new >d$n/f$n; done")
                time.sleep(1)
                run = dayfly("diff", child.id)
                assert run.stdout.count("M") == CHANGED_FILES, run.stdout
                return run.ms

        return [once() for _ in range(DIFF_RUNS)]


def measure(setting: Setting) -> list[Measurement]:
    clock, dayfly = setting.clock, setting.dayfly
    creates = [time_create(dayfly) for _ in range(10)]
    with dayfly.guest() as guest:
        turns = [take_turn(guest, number) for number in range(min(TURNS, 2 * setting.runs))]

    def growth(field: str) -> Measurement:
        ends = turns[:COMPARED_TURNS], turns[-COMPARED_TURNS:]
        first, last = (statistics.mean(getattr(one, field) for one in end) for end in ends)
        return Measurement(f"{field}, last turns over first", clock, [last / first], unit="x")

    restore_target = RESTORE_RATIO * percentile(creates, 50)
    return [
        Measurement(
            "checkpoint", clock, [one.checkpoint_ms for one in turns], CHECKPOINT_TARGET_MS
        ),
        Measurement("create, and then exec", clock, creates),
        Measurement(
            "restore, and then exec", clock, [one.restore_ms for one in turns], restore_target
        ),
        *map(growth, ("checkpoint_ms", "restore_ms", "mib")),
        Measurement(f"diff among {FILES // 2} more files", clock, time_diffs(dayfly, FILES // 2)),
        Measurement(
            f"diff among {FILES} more files", clock, time_diffs(dayfly, FILES), DIFF_TARGET_MS
        ),
    ]
