"""Downloads and prepares the rig's kernel, which is one of Debian's generic kernels."""

import lzma
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import debian
from errors import run_tool

PACKAGES = {
    "6.1": debian.Package("bookworm", "linux-image-amd64"),
    "6.12": debian.Package("trixie", "linux-image-amd64"),
    "newest": debian.Package("trixie-backports", "linux-image-amd64"),
}
DEFAULT = "6.12"

# The rig loads these modules when it boots. Any other module is loaded on demand.
BOOT_MODULES = """
    virtio_pci virtio_console 9pnet_virtio 9p overlay virtio_blk ext4 kvm_amd tun
""".split()
# On kernels where ext4 needs this module, ext4 requests it only at mount time. Loading it at boot
# saves a run of modprobe.
CHECKSUM_MODULE = "crc32c_generic"

# Only these directories of drivers are kept. Indexing the drivers for hardware that the rig lacks
# would take most of the time of the first start.
KEPT_DRIVERS = {"block", "char", "crypto", "md", "net", "vhost", "virtio"}


@dataclass(frozen=True)
class Drivers:
    """The driver directories that a machine keeps, and the modules that it loads at boot."""

    kept: set[str]
    boot: list[str]


RIG_DRIVERS = Drivers(KEPT_DRIVERS, BOOT_MODULES)


@dataclass(frozen=True)
class Kernel:
    tree: Path

    @property
    def image(self) -> Path:
        return self.tree / "vmlinuz"

    @property
    def modules(self) -> Path:
        return next(self.tree.glob("lib/modules/*"))

    @property
    def boot_modules(self) -> Path:
        """The directory of uncompressed boot modules. Their names sort in load order."""
        return self.tree / "boot-modules"


def fetch(name: str, folder: Path, drivers: Drivers = RIG_DRIVERS) -> Kernel:
    """Returns the named kernel, and downloads it into `folder` first if it is not there.

    The cached kernel has only the given drivers, so use a separate `folder` for each set of them.
    """
    tree = folder / f"linux-{name}"
    debian.unpack(PACKAGES[name], tree, lambda partial: _finish(partial, drivers))
    return Kernel(tree)


def _finish(tree: Path, drivers: Drivers) -> None:
    _keep_only_kernel(tree)
    _index(Kernel(tree), drivers.kept)
    _unpack_boot_modules(Kernel(tree), drivers.boot)


def _keep_only_kernel(tree: Path) -> None:
    """Removes everything from the tree except the kernel image and its modules.

    Depending on the Debian release, the modules are in /lib or /usr/lib, and the image is in /boot
    or in the modules' directory.
    """
    unpacked = tree.with_name(f"{tree.name}.all")
    shutil.rmtree(unpacked, ignore_errors=True)
    tree.rename(unpacked)
    modules = next(unpacked.glob("**/lib/modules/*"))
    (tree / "lib/modules").mkdir(parents=True)
    next(unpacked.glob("boot/vmlinuz-*"), modules / "vmlinuz").rename(tree / "vmlinuz")
    modules.rename(tree / "lib/modules" / modules.name)
    shutil.rmtree(unpacked)


def _index(kernel: Kernel, kept: set[str]) -> None:
    drivers = kernel.modules / "kernel/drivers"
    unused = [path for path in drivers.iterdir() if path.name not in kept]
    for folder in [*unused, *drivers.glob("net/*/"), kernel.modules / "kernel/sound"]:
        shutil.rmtree(folder)
    run_tool("depmod", "-b", kernel.tree, kernel.modules.name)


def _unpack_boot_modules(kernel: Kernel, names: list[str]) -> None:
    where = ["-C", "/dev/null", "-d", str(kernel.tree), "-S", kernel.modules.name]
    checksum = [CHECKSUM_MODULE] if any(kernel.modules.glob(f"*/*/{CHECKSUM_MODULE}.*")) else []
    plan = run_tool("modprobe", *where, "--show-depends", "-a", *checksum, *names).decode()
    paths = dict.fromkeys(re.findall(r"^insmod (.*\.ko(?:\.xz)?)", plan, re.MULTILINE))
    kernel.boot_modules.mkdir()
    for number, path in enumerate(map(Path, paths)):
        packed = path.read_bytes()
        module = lzma.decompress(packed) if path.suffix == ".xz" else packed
        (kernel.boot_modules / f"{number:02}-{path.name.removesuffix('.xz')}").write_bytes(module)
