"""The programs under test, and the kernel and disks that their guests get."""

import os
import shutil
import subprocess
from pathlib import Path

MIB = 1 << 20
VMM = os.environ.get("DAYFLY_CONFORMANCE_VMM") or "dayfly-vmm"
JAILER = os.environ.get("DAYFLY_CONFORMANCE_JAILER") or "dayfly-jailer"


def built(name):
    path = Path(os.environ["DAYFLY_BUILD"]) / "tests/firecracker" / name
    assert path.exists(), f"{path} is missing; ./dev test tests/firecracker builds it"
    return path


def install(program, path):
    source = shutil.which(program)
    assert source, f"there is no program {program}"
    return Path(shutil.copy(source, path))


def make_root(path):
    """An ext4 image with BusyBox, whose init runs what is typed on the console."""
    tree = path.with_suffix(".tree")
    for folder in "bin dev proc sbin sys tmp".split():
        (tree / folder).mkdir(parents=True)
    busybox = install("busybox", tree / "bin/busybox")
    for applet in set(subprocess.check_output([busybox, "--list"], text=True).split()):
        if applet != "busybox":
            (tree / "bin" / applet).symlink_to("busybox")
    install(built("vsock_peer"), tree / "bin")
    install(Path(__file__).with_name("init"), tree / "sbin")
    subprocess.run(
        ["mke2fs", *"-q -t ext4 -O ^has_journal -d".split(), tree, path, "8M"], check=True
    )
    return path


def make_disk(path, text="", size=MIB):
    """A raw disk that starts with a line of text."""
    path.write_text(f"{text}\n")
    os.truncate(path, size)
    return path


def first_line(path):
    with open(path) as disk:
        return disk.readline().strip()
