"""What Dayfly has on the host, read from the kernel and the file system."""

import os
import re
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from cli import HOME, wait_until

BUILD = Path(os.environ["DAYFLY_BUILD"])
CGROUPS = Path("/sys/fs/cgroup")
KTHREADD = "2"
KVM_COUNTERS = Path("/sys/kernel/debug/kvm")
LINUX = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))


def is_version_1(controller):
    return (CGROUPS / controller / "tasks").exists()


def hierarchy(controller):
    if is_version_1(controller):
        return CGROUPS / controller
    return CGROUPS if (CGROUPS / "cgroup.controllers").exists() else CGROUPS / "unified"


LIMITING = sorted({hierarchy(name) for name in ("cpu", "memory", "pids")})


def status(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def meminfo(key):
    """Returns a field of /proc/meminfo in bytes."""
    fields = dict(line.split(":") for line in Path("/proc/meminfo").read_text().splitlines())
    return int(fields[key].split()[0]) << 10


def is_alive(pid):
    """Returns whether any thread of the process remains. The main thread can be a zombie while
    others are still exiting, and the parent is not notified until they have."""
    try:
        found = status(pid)
    except (FileNotFoundError, ProcessLookupError):
        return False
    return found["State"][0] not in "ZX" or int(found["Threads"]) > 1


def is_program(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return status(pid)["PPid"] != KTHREADD
    return False


def cgroup_of(pid, controller):
    """Returns the directory of the process's cgroup for that controller."""
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if (controller if is_version_1(controller) else "") in controllers.split(","):
            return hierarchy(controller) / path.lstrip("/")
    raise AssertionError(f"process {pid} has no {controller} cgroup")


def kvm_counter(sandbox, name):
    """Returns one of KVM's statistics for the sandbox's machine."""
    if not KVM_COUNTERS.is_dir():
        pytest.skip("KVM's counters need debugfs")
    (folder,) = KVM_COUNTERS.glob(f"{sandbox.inspect()['vmm_pid']}-*")
    return int((folder / name).read_text())


def traces():
    """Returns everything on the host of the kinds that a sandbox could leave behind."""
    found = set(Path("/proc/self/mounts").read_text().splitlines())
    found.update(path for folder in ("run/sandboxes", "disks") for path in HOME.glob(f"{folder}/*"))
    for root in LIMITING:
        found.update(path for path in root.glob("dayfly/*-*-*") if path.is_dir())
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(FileNotFoundError, ProcessLookupError):
            program = os.path.basename(os.readlink(process / "exe"))
            if program.startswith("dayfly-") and is_alive(process.name):
                found.add(f"{program} {process.name}")
    return found


class Service:
    """A cgroup like the one that a supervisor gives a service. Tests start commands in it."""

    def __init__(self, name):
        self.folders = [root / name for root in LIMITING]

    def enter(self):
        for folder in self.folders:
            (folder / "cgroup.procs").write_text("0")

    def members(self):
        """Returns the cgroup's pids, except the thread that older kernels start there for a VM."""
        files = self.folders[0].rglob("cgroup.procs")
        return {int(pid) for one in files for pid in one.read_text().split() if is_program(pid)}

    def children(self):
        return [path for folder in self.folders for path in folder.iterdir() if path.is_dir()]


@contextmanager
def service():
    made = Service(f"test-service-{os.getpid()}")
    for folder in made.folders:
        folder.mkdir()
    yield made
    wait_until(lambda: not made.members())
    for folder in made.folders:
        folder.rmdir()
