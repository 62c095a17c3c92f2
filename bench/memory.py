"""Measures a sandbox's use of host memory, and how much many live sandboxes slow a create."""

import re
import statistics
import time
from contextlib import ExitStack
from pathlib import Path

from report import Measurement
from setting import Setting
from timing import REST_SECONDS, available_kib, remove_huge_layer, rest

VMM_TARGET_MIB, PEER_TARGET = 1, 0.5
SANDBOX_COUNT, EACH_TARGET_MIB, LAST_TARGET_RATIO = 200, 3.8, 1.25
# The first and the last creates are each measured over this many samples, as is the VMM's memory.
SAMPLE_COUNT = 5
GUEST_BYTES = 512 << 20
IDLE_SECONDS = 5


def own_mib(pid: int) -> float:
    """Returns the MiB of anonymous memory that a VMM uses, not counting its guest's memory.

    The guest's memory can consist of many mappings. Any mapping of its image shows where it starts.
    """
    smaps = Path(f"/proc/{pid}/smaps").read_text()
    address, offset = re.findall(r"^(\w+)-\w+ \S+ (\w+) .*/memory$", smaps, re.M)[0]
    start = int(address, 16) - int(offset, 16)
    guest = range(start, start + GUEST_BYTES)
    mappings = re.findall(r"^(\w+)-\w+ .*?^Anonymous: +(\d+)", smaps, re.M | re.S)
    return sum(int(kib) for at, kib in mappings if int(at, 16) not in guest) / 1024


def measure_vmm(setting: Setting) -> Measurement:
    ours, theirs = [], []
    for _ in range(SAMPLE_COUNT):
        with setting.dayfly.guest() as guest:
            guest.shell("/bin/true")
            ours.append(own_mib(guest.vmm_pid))
        if setting.peer:
            with setting.peer.restore() as other:
                theirs.append(own_mib(other.vmm_pid))
    name = "the VMM's own private memory"
    return Measurement(name, setting.clock, ours, VMM_TARGET_MIB, unit="MiB").beside(
        theirs, PEER_TARGET
    )


def measure_crowd(setting: Setting) -> list[Measurement]:
    """Measures memory and create times with many idle sandboxes, which have each run a command.

    Memory is measured as the fall in MemAvailable, so it includes what the kernel uses, and the
    template's huge layer.
    """
    times = []
    rest()
    remove_huge_layer()
    before = available_kib()
    setting.dayfly("run", "--", "/bin/true")
    with ExitStack() as alive:
        for _ in range(SANDBOX_COUNT):
            time.sleep(REST_SECONDS / 10)
            created = alive.enter_context(setting.dayfly.sandbox())
            times.append(created.ms)
            setting.dayfly("exec", *created.stdout, "--", "/bin/true")
        time.sleep(IDLE_SECONDS)
        each = (before - available_kib()) / 1024 / SANDBOX_COUNT

    first = Measurement("the first creates", setting.clock, times[:SAMPLE_COUNT])
    target = LAST_TARGET_RATIO * statistics.median(times[:SAMPLE_COUNT])
    name = f"host memory for each of {SANDBOX_COUNT} idle sandboxes"
    return [
        Measurement(name, setting.clock, [each], EACH_TARGET_MIB, unit="MiB"),
        Measurement(
            f"the last of {SANDBOX_COUNT}",
            setting.clock,
            times[-SAMPLE_COUNT:],
            target,
            floor=first,
        ),
    ]


def measure(setting: Setting) -> list[Measurement]:
    return [measure_vmm(setting), *measure_crowd(setting)]
