"""The rig loses power in mid-snapshot. This runs outside it."""

import subprocess
import time
from pathlib import Path
from random import Random

RIG = Path(__file__).parents[2] / "tools/rig/main.py"
CUTS = 5


def start(disk, round):
    command = [RIG, "--disk", disk, "--", "tests/power/snapshot-for-ever", str(round)]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True)


def cut_power(rig, share):
    """Cuts the power at the fraction `share` of the third snapshot, assuming that it takes as long
    as the second. Returns the lines that the rig printed."""
    lines, times = [], []
    while len(times) < 5:
        lines.append(rig.stdout.readline().split())
        assert lines[-1], lines
        if lines[-1][0] in ("begins", "stored"):
            times.append(time.monotonic())
    time.sleep(share * (times[3] - times[2]))
    rig.kill()
    return lines + [line.split() for line in rig.stdout]


def said(lines, word):
    return [rest for first, *rest in lines if first == word]


def test_after_a_power_cut_each_snapshot_is_whole_and_nothing_stored_or_synced_is_lost(
    tmp_path, request
):
    random = Random(request.config.option.seed)
    stored, synced, interrupted = [], [], 0
    for round in [*range(CUTS), "last"]:
        with start(tmp_path / "home.ext4", round) as rig:
            if round == "last":
                lines = [line.split() for line in rig.stdout]
                assert rig.wait() == 0
            else:
                lines = cut_power(rig, (round + random.random()) / CUTS)
        held = said(lines, "holds")
        assert held == [[name, name] for name, *_ in held]
        assert {name for (name,) in stored} <= {name for name, _ in held}
        assert said(lines, "left") == []
        assert said(lines, "found") == ["stopped its host went down".split()] * bool(synced)
        assert said(lines, "kept")[: len(synced)] == synced
        stored, synced = said(lines, "stored"), said(lines, "begins")
        interrupted += len(said(lines, "begins")) > len(stored)
    assert interrupted > 0
