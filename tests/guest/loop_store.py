"""A DAYFLY_HOME on a file system of its own, which can fill up and lose power."""

import fcntl
import os
import signal
import struct
import subprocess

from cli import HOME, wait_until
from host import is_alive
from internet import tool

MAKERS = {"ext4": ["mkfs.ext4", "-q", "-m", "0"], "xfs": ["mkfs.xfs", "-q", "-m", "reflink=1"]}
SHUT_DOWN, WITHOUT_FLUSHING = 0x8004587D, 2


class Store:
    def __init__(self, kind, folder, size="1G"):
        self.kind, self.folder, self.image = kind, folder, HOME / f"{kind}.image"
        self.image.unlink(missing_ok=True)
        tool("truncate", "-s", size, self.image)
        tool(*MAKERS[kind], self.image)
        if not os.path.exists("/dev/loop-control"):
            tool("modprobe", "loop")
        self.mount()
        (folder / "templates").mkdir()
        tool("cp", "-a", "--sparse=always", HOME / "templates/base", folder / "templates")
        tool("sync", "-f", folder)

    def mount(self):
        tool("mount", "-o", "loop", self.image, self.folder)

    def unmount(self):
        wait_until(lambda: subprocess.run(["umount", "-q", self.folder]).returncode == 0)

    def lose_power(self, *keepers):
        fd = os.open(self.folder, os.O_RDONLY)
        fcntl.ioctl(fd, SHUT_DOWN, struct.pack("I", WITHOUT_FLUSHING))
        os.close(fd)
        for pid in keepers:
            os.kill(pid, signal.SIGKILL)
        wait_until(lambda: not any(map(is_alive, keepers)))
        self.unmount()
        self.mount()

    def fill(self, spare):
        """Fills the file system until `spare` bytes are free, and returns the filler file. It syncs
        first, so that the free space reflects earlier writes and deletions."""
        filler = self.folder / "filler"
        tool("sync", "-f", self.folder)
        space = os.statvfs(self.folder)
        tool("fallocate", "-l", str(space.f_bavail * space.f_frsize - spare), filler)
        return filler
