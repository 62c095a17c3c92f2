"""Builds the rig's initramfs. It contains the job, so each run builds a new one."""

import os
import shlex
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from kernel import Kernel

HERE = Path(__file__).resolve().parent
BUSYBOX = Path("/bin/busybox")


@dataclass(frozen=True)
class Job:
    argv: list[str]
    env: dict[str, str]
    checkout: Path
    stage: Path
    forwarded: bool
    online: bool
    is_init: bool


def pack(kernel: Kernel, job: Job) -> bytes:
    settings = {
        "checkout": job.checkout,
        "stage": job.stage,
        "modules": kernel.modules,
        "forwarded": str(job.forwarded).lower(),
        "online": str(job.online).lower(),
        "is_init": str(job.is_init).lower(),
    }
    files = {
        "init": (HERE / "init").read_bytes(),
        "rig/supervise": (HERE / "supervise").read_bytes(),
        "rig/forward.py": (HERE / "forward.py").read_bytes(),
        "rig/busybox": BUSYBOX.read_bytes(),
        "rig/settings": _script(f"{key}={shlex.quote(str(to))}" for key, to in settings.items()),
        "rig/job": _job_script(job),
        **{f"modules/{path.name}": path.read_bytes() for path in kernel.boot_modules.iterdir()},
    }
    return archive(["rig", "modules"], files)


def archive(folders: list[str], files: dict[str, bytes]) -> bytes:
    """Returns an initramfs in which every file is executable."""
    entries = [_cpio_entry(name, stat.S_IFDIR, b"") for name in folders]
    entries += [_cpio_entry(name, stat.S_IFREG, data) for name, data in files.items()]
    return b"".join([*entries, _cpio_entry("TRAILER!!!", 0, b"")])


def _job_script(job: Job) -> bytes:
    """Returns the script that executes the job's command in the job's environment.

    The host's /bin/sh looks the command up, because BusyBox's shell would prefer its own applets. A
    shell starts background commands with SIGINT and SIGQUIT ignored, so env resets the signals.
    """
    env = [f"{name}={value}" for name, value in job.env.items()]
    launch = ["/usr/bin/env", "--default-signal", "-i", *env, "/bin/sh", "-c", 'exec "$@"', "rig"]
    return _script([shlex.join(["exec", *launch, *job.argv])])


def _script(lines: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{line}\n" for line in lines))


def _cpio_entry(name: str, kind: int, data: bytes) -> bytes:
    # inode, mode, uid, gid, links, mtime, size, four device numbers, name size, checksum
    fields = (0, kind | 0o755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
    header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
    return b"".join(part + bytes(-len(part) % 4) for part in (header.encode(), data))
