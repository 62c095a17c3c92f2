"""Debian's kernel under dayfly-vmm alone, with a BusyBox shell on its console and no agent."""

import os
import shutil
import socket
from pathlib import Path

from vmm_process import PATIENCE, Vmm

HERE = Path(__file__).parent
BOOT_ARGS = "console=ttyS0 quiet panic=-1 cryptomgr.notests"
PROMPT = b"<ready>"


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


class Linux(Vmm):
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

    def attempt(self, command):
        """Runs one line of shell, and returns its status and its output."""
        self.type(f"{command}\n".encode())
        output, _, status = self.read_until(PROMPT).decode().rpartition("<status>")
        return int(status), output.strip()

    def run(self, command):
        status, output = self.attempt(command)
        assert status == 0, f"{command}: {output}"
        return output

    def dial(self, port):
        """Asks for a vsock stream to the guest. The answer is still to be read."""
        stream = socket.socket(socket.AF_UNIX)
        stream.settimeout(PATIENCE)
        stream.connect(str(self.folder / "vsock"))
        stream.sendall(f"CONNECT {port}\n".encode())
        return stream

    def connect(self, port):
        stream = self.dial(port)
        with stream.makefile("rb", buffering=0) as answer:
            word, host_port = answer.readline().split()
        assert word == b"OK" and host_port.isdigit()
        return stream
