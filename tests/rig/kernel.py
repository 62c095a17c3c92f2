"""The rig's kernel: Debian's generic one, unpacked into the cache and never installed."""

import lzma
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from errors import run_tool, say

PACKAGE = "linux-image-6.12-amd64"
DOWNLOAD = Path(__file__).resolve().parents[2] / "guest/download-package"

# The rest load on demand. ext4 asks for crc32c only when it mounts, which would cost a modprobe.
BOOT_MODULES = "9pnet_virtio 9p overlay virtio_blk crc32c_generic ext4 kvm_amd tun".split()

# Indexing drivers for hardware that the rig lacks would take most of the first start.
KEPT_DRIVERS = {"block", "char", "crypto", "md", "net", "vhost", "virtio"}


@dataclass(frozen=True)
class Kernel:
    tree: Path

    @property
    def image(self) -> Path:
        return next(self.tree.glob("boot/vmlinuz-*"))

    @property
    def modules(self) -> Path:
        return next(self.tree.glob("lib/modules/*"))

    @property
    def boot_modules(self) -> Path:
        """A folder of uncompressed modules, whose names sort in the order of loading."""
        return self.tree / "boot-modules"


def fetch(tree: Path) -> Kernel:
    """Returns the kernel in tree, downloading it first if need be. The caller holds the lock."""
    if not tree.exists():
        say(f"downloading {PACKAGE} into {tree}")
        partial = tree.with_suffix(".part")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        _download(partial)
        _index(Kernel(partial))
        _unpack_boot_modules(Kernel(partial))
        partial.rename(tree)
    return Kernel(tree)


def _download(tree: Path) -> None:
    run_tool(DOWNLOAD, PACKAGE, cwd=tree)
    archive = next(tree.glob("*.deb"))
    run_tool("dpkg-deb", "-x", archive, tree)
    archive.unlink()


def _index(kernel: Kernel) -> None:
    drivers = kernel.modules / "kernel/drivers"
    unused = [path for path in drivers.iterdir() if path.name not in KEPT_DRIVERS]
    for folder in [*unused, *drivers.glob("net/*/"), kernel.modules / "kernel/sound"]:
        shutil.rmtree(folder)
    run_tool("depmod", "-b", kernel.tree, kernel.modules.name)


def _unpack_boot_modules(kernel: Kernel) -> None:
    where = ["-C", "/dev/null", "-d", str(kernel.tree), "-S", kernel.modules.name]
    plan = run_tool("modprobe", *where, "--show-depends", "-a", *BOOT_MODULES).decode()
    paths = dict.fromkeys(re.findall(r"^insmod (.*\.ko\.xz)", plan, re.MULTILINE))
    kernel.boot_modules.mkdir()
    for number, path in enumerate(map(Path, paths)):
        # This one needs an instruction that the rig's CPU lacks.
        if not path.name.startswith("crc32c-intel"):
            module = lzma.decompress(path.read_bytes())
            (kernel.boot_modules / f"{number:02}-{path.stem}").write_bytes(module)
