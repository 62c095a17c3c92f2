"""Debian's kernel under dayfly-vmm alone, with a BusyBox shell on its console and no agent."""

import os
import shutil
from pathlib import Path

from vmm_shell import PROMPT, Shell

HERE = Path(__file__).parent
BOOT_ARGS = "console=ttyS0 quiet panic=-1 cryptomgr.notests"


def template_file(name):
    return Path(os.environ["DAYFLY_HOME"]) / "templates/base" / name


def root_drive(**fields):
    return {"drive_id": "root", "path_on_host": template_file("root.ext4"), **fields}


def cpio_entry(name, data):
    """An executable file, in the "newc" format."""
    numbers = [0, 0o100755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0]
    head = f"070701{''.join(f'{number:08x}' for number in numbers)}{name}\0".encode()
    return head + bytes(-len(head) % 4) + data + bytes(-len(data) % 4)


def write_initrd(path):
    busybox = shutil.which("busybox")
    assert busybox, "install busybox-static"
    files = {"busybox": Path(busybox), "init": HERE / "vmm_init", "peer.py": HERE / "vmm_peer.py"}
    entries = [cpio_entry(name, source.read_bytes()) for name, source in files.items()]
    path.write_bytes(b"".join([template_file("modules.cpio").read_bytes(), *entries]))
    return path


class Linux(Shell):
    def boot(self, kernel="kernel", *, mib=192, boot_args="", **description):
        super().boot(
            template_file(kernel),
            mib=mib,
            initrd_path=write_initrd(self.folder / "initrd"),
            boot_args=f"{BOOT_ARGS} {boot_args}",
            **description,
        )
        self.read_until(PROMPT)
        return self
