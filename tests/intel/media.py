"""What the Intel host starts from: a CD with the rig's kernel, a system disk and a store."""

import re
import shutil
from pathlib import Path

import home
import initramfs
import kernel
from bochs import INSTRUCTIONS_PER_SECOND, Bochs, Media
from errors import run_tool

INIT = Path(__file__).with_name("init")
DRIVERS = kernel.Drivers(
    kept={*kernel.KEPT_DRIVERS, "ata", "scsi"}, boot="ata_piix sd_mod ext4 tun".split()
)
KERNEL_ARGS = [
    *"console=ttyS0,115200 reboot=t panic=-1 mitigations=off cryptomgr.notests".split(),
    # Bochs' TSC counts instructions, whatever frequency the model's CPUID gives.
    f"tsc_early_khz={INSTRUCTIONS_PER_SECOND // 1000}",
    # Bochs 3.0 has AMX without XFD, and Linux then asks for an XCR0 that is not valid.
    "clearcpuid=amx_tile",
    # Bochs 3.0 takes a change of CR4.LA57 on entering a guest for an illegal write to CR4.
    "no5lvl",
]
SYSTEM_DISK_SIZE = "504M"


def make(
    bochs: Bochs, linux: kernel.Kernel, stage: Path, template: Path, job: str, folder: Path
) -> Media:
    """Makes, in folder, the media of a host that has that template and runs job, a shell script."""
    media = Media(folder / "boot.iso", folder / "system.ext4", folder / "home.ext4")
    _make_cd(bochs, linux, media.cd)
    _make_system(linux, stage, job, media.system)
    templates = folder / "templates"
    templates.mkdir()
    (templates / template.name).symlink_to(template)
    home.prepare(media.home, templates)
    return media


def _make_cd(bochs: Bochs, linux: kernel.Kernel, image: Path) -> None:
    tree = image.with_suffix("")
    tree.mkdir()
    shutil.copy(bochs.tree / "usr/lib/ISOLINUX/isolinux.bin", tree)
    shutil.copy(bochs.tree / "usr/lib/syslinux/modules/bios/ldlinux.c32", tree)
    shutil.copy(linux.image, tree / "vmlinuz")
    files = {
        "init": INIT.read_bytes(),
        "busybox": initramfs.BUSYBOX.read_bytes(),
        **{f"modules/{path.name}": path.read_bytes() for path in linux.boot_modules.iterdir()},
    }
    (tree / "initrd").write_bytes(initramfs.archive(["modules"], files))
    (tree / "isolinux.cfg").write_text(f"default vmlinuz initrd=initrd {' '.join(KERNEL_ARGS)}\n")
    bootable = "-b isolinux.bin -no-emul-boot -boot-load-size 4 -boot-info-table".split()
    run_tool(*bochs.command("genisoimage"), *bootable, "-o", image, tree)
    shutil.rmtree(tree)


def _make_system(linux: kernel.Kernel, stage: Path, job: str, image: Path) -> None:
    tree = image.with_suffix("")
    shutil.copytree(stage, tree / "stage", symlinks=True)
    shutil.copytree(linux.modules, tree / "lib/modules" / linux.modules.name, symlinks=True)
    _copy(initramfs.BUSYBOX, tree)
    # The kernel runs this to load a module on demand.
    (tree / "sbin").mkdir()
    (tree / "sbin/modprobe").symlink_to(initramfs.BUSYBOX)
    (tree / "job").write_text(job)
    # ldd fails for the programs that are static or scripts, and goes on to the rest.
    programs = [*stage.glob("bin/*"), *stage.glob("libexec/dayfly/*")]
    needs = run_tool("ldd", *programs, ok=(0, 1)).decode()
    for library in set(re.findall(r"\s(/\S+) \(0x", needs)):
        _copy(Path(library), tree)
    run_tool("mke2fs", "-q", "-t", "ext4", "-d", tree, image, SYSTEM_DISK_SIZE)
    shutil.rmtree(tree)


def _copy(file: Path, tree: Path) -> None:
    copy = tree / file.relative_to("/")
    copy.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(file, copy)
