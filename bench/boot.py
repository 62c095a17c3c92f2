"""Times a cold boot, from spawning the VMM to the first byte that init writes.

The guest has the slim kernel and no virtio devices.
"""

import json
import shutil
import subprocess
from pathlib import Path

from programs import built, installed, peer_vmm
from report import Measurement
from setting import Setting
from spawning import time_in_turn

# A few runs are enough: a boot takes seconds in the rig, and the counted clock hardly varies.
RUNS_MAX = 10
BOOT_ARGS = "console=ttyS0 loglevel=0 reboot=k panic=-1 i8042.noaux i8042.nokbd swiotlb=noforce"


def make_initrd(folder: Path) -> Path:
    shutil.copy(built("bench-init.elf"), folder / "init")
    pack = ["cpio", "--quiet", "--create", "--format=newc", "--file=initrd"]
    subprocess.run(pack, input=b"init", cwd=folder, check=True)
    return folder / "initrd"


def measure(setting: Setting) -> list[Measurement]:
    folder = setting.scratch
    kernel = shutil.copy(built("../tests/firecracker/vmlinux"), folder)
    boot = {"kernel_image_path": kernel, "initrd_path": make_initrd(folder), "boot_args": BOOT_ARGS}
    size = {"vcpu_count": 1, "mem_size_mib": 128}
    machine = {"boot-source": boot, "drives": [], "machine-config": size}
    config = folder / "config.json"
    config.write_text(json.dumps(machine, default=str))

    programs = [installed("dayfly-vmm")]
    if peer := peer_vmm():
        programs.append(Path(shutil.copy(peer, folder)))
    flags: list[str | Path] = ["--no-api", "--level", "Off", "--config-file", config]
    commands = [[program, *flags] for program in programs]
    ours, *theirs = time_in_turn(min(setting.runs, RUNS_MAX), "", *commands)
    booted = Measurement("cold boot to init", setting.clock, [run.total for run in ours])
    return [booted.beside([run.total for runs in theirs for run in runs], 1)]
