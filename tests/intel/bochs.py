"""An Intel host with VMX and EPT, emulated by Debian 13's Bochs. It has no network device."""

import os
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import debian

# Bochs, its one display that needs neither a window nor a socket, and what makes a bootable CD.
PACKAGES = debian.Package(
    "trixie", "bochs,bochs-term,bochsbios,vgabios,isolinux,syslinux-common,genisoimage"
)
MEMORY_MIB = 2048
# The clock counts instructions, so no time-out inside depends on how busy this machine is. A faster
# one makes a spinning vCPU cost more wall time, and a slower one brings Dayfly's time-outs nearer.
INSTRUCTIONS_PER_SECOND = 200_000_000


class Media(NamedTuple):
    cd: Path
    system: Path
    home: Path


@dataclass(frozen=True)
class Outcome:
    console: str
    output: str  # of the job, which has the second serial port
    log: str  # Bochs' own
    timed_out: bool


@dataclass(frozen=True)
class Bochs:
    tree: Path

    def command(self, program: str) -> list[str | Path]:
        """Returns the words that start a program of the tree with the tree's libraries."""
        return [*debian.loader(self.tree), self.tree / "usr/bin" / program]

    def run(self, model: str, media: Media, folder: Path, timeout: float) -> Outcome:
        """Runs until the machine switches off or resets, and leaves its logs in folder."""
        logs = [folder / name for name in ("console.log", "output.log", "bochs.log")]
        for log in logs:
            log.write_bytes(b"")
        (folder / "bochsrc").write_text(self._settings(model, media))
        env = {
            "PATH": os.environ["PATH"],
            "TERM": "vt100",
            "LTDL_LIBRARY_PATH": str(self.tree / debian.LIBRARIES / "bochs/plugins"),
        }
        argv = ["setpriv", "--pdeathsig", "KILL", *self.command("bochs-bin"), "-q", "-f", "bochsrc"]
        timed_out = True
        with logs[-1].open("ab") as log_file, suppress(subprocess.TimeoutExpired):
            subprocess.run(
                argv,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log_file,
                stderr=log_file,
                timeout=timeout,
                check=False,
            )
            timed_out = False
        console, output, log_text = (log.read_text(errors="replace") for log in logs)
        return Outcome(console, output, log_text, timed_out)

    def _settings(self, model: str, media: Media) -> str:
        return f"""
config_interface: textconfig
display_library: term
cpu: model={model}, count=1, ips={INSTRUCTIONS_PER_SECOND}, reset_on_triple_fault=0
clock: sync=none, time0=utc
memory: guest={MEMORY_MIB}, host={MEMORY_MIB}
romimage: file="{self.tree}/usr/share/bochs/BIOS-bochs-latest", options=fastboot
vgaromimage: file="{self.tree}/usr/share/vgabios/vgabios.bin"
vga: update_freq=1, realtime=0
pci: enabled=1, chipset=i440fx
plugin_ctrl: speaker=0, parallel=0
sound: driver=dummy
ata0-master: type=disk, mode=flat, path="{media.system}"
ata0-slave: type=disk, mode=flat, path="{media.home}"
ata1-master: type=cdrom, status=inserted, path="{media.cd}"
boot: cdrom
com1: enabled=1, mode=file, dev=console.log
com2: enabled=1, mode=file, dev=output.log
panic: action=fatal
"""


def fetch(tree: Path) -> Bochs:
    debian.unpack(PACKAGES, tree)
    return Bochs(tree)
