"""Runs guests on the peer, the Firecracker that the benchmarks compare Dayfly with.

launcher.c starts each guest under Firecracker's jailer, with the kernel, disk, agent and network of
a template. Firecracker has no layers, so each guest would need its own copy of the disk.
The benchmarks spare it that cost by letting all its guests share one disk.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

from api import PAUSE, RESUME, START, Call, create_snapshot, load_snapshot, make_calls
from counters import Counts, read_counts
from programs import built, peer_vmm, prefix
from timing import NS_PER_MS, TRUE

USER = 65000
# These are the kernel arguments that the keeper uses.
BOOT_ARGS = (
    "console=ttyS0 quiet reboot=k panic=-1 clocksource=kvm-clock cryptomgr.notests audit=0"
    " nowatchdog i8042.nokbd"
    " dayfly_address=198.18.0.2 dayfly_netmask=255.255.255.252 dayfly_router=198.18.0.1"
)
TAP, GUEST_MAC = "guest", "02:df:00:00:00:02"


def describe_machine(mib: int, engine: str) -> list[Call]:
    boot = {"kernel_image_path": "kernel", "initrd_path": "initrd", "boot_args": BOOT_ARGS}
    drive = {"drive_id": "root", "path_on_host": "disk", "is_root_device": True}
    link = {"iface_id": "eth0", "host_dev_name": TAP, "guest_mac": GUEST_MAC}
    balloon = {"amount_mib": 0, "deflate_on_oom": False, "free_page_reporting": True}
    return [
        ("PUT /machine-config", {"vcpu_count": 1, "mem_size_mib": mib}),
        ("PUT /boot-source", {**boot}),
        ("PUT /drives/root", {**drive, "io_engine": engine}),
        ("PUT /vsock", {"guest_cid": 3, "uds_path": "vsock.sock"}),
        ("PUT /network-interfaces/eth0", {**link}),
        ("PUT /entropy", {}),
        ("PUT /balloon", {**balloon}),
        START,
    ]


class PeerGuest:
    def __init__(self, launcher: "subprocess.Popen[str]", root: Path) -> None:
        self.launcher, self.root, self.vsock = launcher, root, root / "vsock.sock"

    @cached_property
    def marks(self) -> dict[str, int]:
        """Waits until the guest is ready, and returns the time at which each step ended."""
        return dict(json.loads(self.read_line()))

    @property
    def vmm_pid(self) -> int:
        return self.marks["pid"]

    def ms_between(self, first: str, last: str) -> float:
        return (self.marks[last] - self.marks[first]) / NS_PER_MS

    def counts(self) -> Counts:
        return read_counts(self.vmm_pid)

    def read_line(self) -> str:
        assert self.launcher.stdout
        return self.launcher.stdout.readline() or sys.exit("bench: the peer failed")

    def shell(self, script: str) -> list[str]:
        assert self.launcher.stdin
        print(script, end="\0", file=self.launcher.stdin, flush=True)
        return str(json.loads(self.read_line())).split()

    def save(self, folder: Path, kind: str = "Full") -> tuple[int, int]:
        """Saves a snapshot into `folder`, and returns the times when the pause began and ended.

        A diff snapshot is written into the memory file that is already in `folder`.
        """
        if kind == "Diff":
            (folder / "memory").rename(self.root / "new-memory")
        with socket.socket(socket.AF_UNIX) as api:
            api.connect(f"/proc/{self.vmm_pid}/root/api/socket")
            start = time.monotonic_ns()
            make_calls(api, PAUSE, create_snapshot("new-state", "new-memory", kind), RESUME)
            end = time.monotonic_ns()
        for name in ("state", "memory"):
            (self.root / f"new-{name}").rename(folder / name)
        return start, end


class Peer:
    def __init__(self, vmm: Path, scratch: Path, template: str) -> None:
        """Copies the VMM to the jails' file system, since the jailer copies it for each guest."""
        self.scratch, self.template = scratch, template
        self.vmm = Path(shutil.copy(vmm, scratch / "firecracker"))
        self.jailer = shutil.copy(vmm.with_name("jailer"), scratch)
        self.launcher = shutil.copy(built("bench-launcher"), scratch)
        self.environment = os.environ | {"DAYFLY_PREFIX": str(prefix())}
        folder = Path(os.environ["DAYFLY_HOME"], "templates", template)
        self.mib: int = json.loads((folder / "template.json").read_text())["memory"]
        self.boot_files = scratch / "boot"
        self.boot_files.mkdir()
        self.copy(folder / "kernel", self.boot_files / "kernel")
        self.copy(folder / "root.ext4", self.boot_files / "disk")
        self.baked = self.new_folder()

    @staticmethod
    def copy(source: Path, target: Path) -> None:
        subprocess.run(["cp", source, target], check=True)
        os.chown(target, USER, USER)
        os.sync()

    def new_folder(self) -> Path:
        """Makes a directory for a snapshot, with a hard link to the shared disk in it."""
        folder = self.scratch / uuid.uuid4().hex
        folder.mkdir()
        os.link(self.boot_files / "disk", folder / "disk")
        return folder

    @contextmanager
    def launch(
        self, mode: str, files: Path, subject: str, calls: list[Call]
    ) -> Iterator[PeerGuest]:
        """Starts the launcher, and yields its guest without waiting for it."""
        name = f"peer-{uuid.uuid4().hex[:8]}"
        words = [word for route, body in calls for word in (route, json.dumps(body))]
        command = [self.launcher, mode, self.jailer, self.vmm, self.scratch / "jails", name, files]
        with subprocess.Popen(
            [*map(str, command), subject, *words],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=self.environment,
        ) as launcher:
            try:
                yield PeerGuest(launcher, self.scratch / "jails/firecracker" / name / "root")
            finally:
                launcher.communicate()

    @contextmanager
    def boot(self, mib: int = 0, engine: str = "Sync", pci: bool = False) -> Iterator[PeerGuest]:
        """Boots a guest. That changes the shared disk, and so invalidates earlier snapshots."""
        for name in ("state", "memory"):
            (self.baked / name).unlink(missing_ok=True)
        mode = "bake-pci" if pci else "bake"
        calls = describe_machine(mib or self.mib, engine)
        with self.launch(mode, self.boot_files, self.template, calls) as guest:
            assert guest.marks
            yield guest

    def bake(self, engine: str = "Sync", pci: bool = False) -> None:
        with self.boot(engine=engine, pci=pci) as booted:
            booted.save(self.baked)

    @contextmanager
    def restore(
        self,
        folder: Path | None = None,
        tracked: bool = False,
        mode: str = "wake",
        command: Sequence[str] = TRUE,
        wait: bool = True,
    ) -> Iterator[PeerGuest]:
        """Restores a guest from the snapshot in `folder`, or by default from the bake.

        Unless `wait` is set, it yields the guest before that has run the command.
        """
        if not (self.baked / "state").exists():
            self.bake()
        calls = [load_snapshot("state", "memory", tracked)]
        with self.launch(mode, folder or self.baked, json.dumps(command), calls) as guest:
            assert not wait or guest.marks
            yield guest


@contextmanager
def open_peer(in_memory: bool, template: str = "base") -> Iterator[Peer | None]:
    """Yields the peer, or None if --peer was not given.

    Its files are on a tmpfs if `in_memory` is set, and otherwise on the file system of Dayfly's
    store.
    """
    vmm = peer_vmm()
    with (
        TemporaryDirectory(dir=os.environ["DAYFLY_HOME"], prefix="peer-") as scratch,
        ExitStack() as mounts,
    ):
        if vmm and in_memory:
            subprocess.run(["mount", "-t", "tmpfs", "peer", scratch], check=True)
            mounts.callback(lambda: subprocess.check_call(["umount", "--lazy", scratch]))
        yield Peer(vmm, Path(scratch), template) if vmm else None
