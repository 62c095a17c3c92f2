"""The rig's kernel, which is one of Debian's generic ones."""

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

# The rest load on demand.
BOOT_MODULES = """
    virtio_pci virtio_console 9pnet_virtio 9p overlay virtio_blk ext4 kvm_amd tun
""".split()
# Where ext4 needs this one, it asks only when it mounts, which would cost a modprobe.
CHECKSUM_MODULE = "crc32c_generic"

# Indexing drivers for hardware that the rig lacks would take most of the first start.
KEPT_DRIVERS = {"block", "char", "crypto", "md", "net", "vhost", "virtio"}


@dataclass(frozen=True)
class Drivers:
    """What a machine needs: the folders of drivers to keep, and the modules that it boots with."""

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
        """A folder of uncompressed modules, whose names sort in the order of loading."""
        return self.tree / "boot-modules"


def fetch(name: str, folder: Path, drivers: Drivers = RIG_DRIVERS) -> Kernel:
    """Returns that kernel, downloading it first if need be. Other drivers need another folder."""
    tree = folder / f"linux-{name}"
    debian.unpack(PACKAGES[name], tree, lambda partial: _finish(partial, drivers))
    return Kernel(tree)


def _finish(tree: Path, drivers: Drivers) -> None:
    _keep_only_kernel(tree)
    _index(Kernel(tree), drivers.kept)
    _unpack_boot_modules(Kernel(tree), drivers.boot)


def _keep_only_kernel(tree: Path) -> None:
    """Debian has moved the modules into /usr, and then the image in among them."""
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
