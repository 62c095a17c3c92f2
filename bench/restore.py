"""Times a restore, from spawning the VMM to the first instruction of a bare-metal guest.

The guest does nothing but write to its console, and the time ends when a byte arrives. The floor is
floor.c, which runs the same memory file with only the unavoidable KVM calls.
"""

import os
import socket
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from api import PAUSE, START, create_snapshot, encode, load_snapshot, make_calls
from programs import built, installed, peer_vmm
from report import Measurement
from setting import Setting
from spawning import Run, time_in_turn

SIZES_MIB = {"128 MiB": 128, "4 GiB": 4096}
TARGET_RATIO = 1.3
PEER_TARGET = 0.5
# The peer needs a different request, and so a separate run of the spawner. It therefore alternates
# with the other programs in batches of this many runs.
TURN_RUNS = 10


def save_guest(vmm: Path, mib: int, folder: Path) -> None:
    address = folder / "saving.socket"
    command: list[str | Path] = [vmm, "--api-sock", address, "--level", "Off"]
    with (
        open(folder / "console", "w+b") as console,
        subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=console) as process,
        socket.socket(socket.AF_UNIX) as api,
    ):
        try:
            while api.connect_ex(str(address)) and process.poll() is None:
                time.sleep(0.01)
            make_calls(
                api,
                ("PUT /machine-config", {"vcpu_count": 1, "mem_size_mib": mib}),
                ("PUT /boot-source", {"kernel_image_path": built("bench-guest.elf")}),
                START,
            )
            while not os.pread(console.fileno(), 1, 0) and process.poll() is None:
                time.sleep(0.01)
            make_calls(api, PAUSE, create_snapshot(folder / "state", folder / "memory"))
        finally:
            process.kill()
            address.unlink(missing_ok=True)


def count_faults(runs: list[Run]) -> dict[str, float]:
    return {"page faults": statistics.median(run.page_faults for run in runs)}


def prepare_peer(mib: int, folder: Path) -> Callable[[int], list[float]]:
    """Saves a guest with the peer, and returns a function that times a number of its restores."""
    if not (vmm := peer_vmm()):
        return lambda _: []
    save_guest(vmm, mib, folder)
    load = encode(load_snapshot(folder / "state", folder / "memory"))
    command: list[str | Path] = [vmm, "--level", "Off", "--api-sock", folder / "api.socket"]
    return lambda runs: [run.total for run in time_in_turn(runs, load, command)[0]]


def measure_size(clock: str, runs: int, size: str, folder: Path) -> Measurement:
    (folder / "peer").mkdir(exist_ok=True)
    time_peer = prepare_peer(SIZES_MIB[size], folder / "peer")
    vmm, memory = installed("dayfly-vmm"), folder / "memory"
    save_guest(vmm, SIZES_MIB[size], folder)
    entry = int.from_bytes(built("bench-guest.elf").read_bytes()[24:32], "little")
    load = encode(load_snapshot(folder / "state", memory))

    command = [str(vmm), "--api-sock", "fd:3"]
    least, ours, theirs = [], [], []
    for done in range(0, runs, TURN_RUNS):
        turn = min(TURN_RUNS, runs - done)
        pair = time_in_turn(turn, load, [built("bench-floor"), memory, str(entry)], command)
        least += pair[0]
        ours += pair[1]
        theirs += time_peer(turn)
    (logged,) = time_in_turn(runs, load, [*command, "--level", "Debug"])
    floor = Measurement(
        f"floor, {size}", clock, [run.total for run in least], counts=count_faults(least)
    )
    return Measurement(
        f"restore to first instruction, {size}",
        clock,
        [run.total for run in ours],
        target=TARGET_RATIO * floor.p50,
        phases={name: [run.phases[name] for run in logged] for name in logged[0].phases},
        counts=count_faults(ours),
        floor=floor,
    ).beside(theirs, PEER_TARGET)


def measure(setting: Setting) -> list[Measurement]:
    return [measure_size(setting.clock, setting.runs, size, setting.scratch) for size in SIZES_MIB]
