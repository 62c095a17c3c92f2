"""Snapshots and layers, as the host's files and processes show them."""

import json
import os
import stat
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import state_file
from cli import TIMEOUT, dayfly, wait_until
from host import status


def home():
    return Path(os.environ["DAYFLY_HOME"])


@contextmanager
def snapshot(sandbox, name="test"):
    """Takes a snapshot, yields its directory, and removes it afterwards."""
    dayfly("snapshot", "create", sandbox.id, name)
    try:
        yield home() / "snapshots" / name
    finally:
        dayfly("snapshot", "rm", name, status=None)


def edit_state(folder, tag, change):
    """Changes each record with that tag, as if the snapshot had been stored so."""
    records = state_file.parse((folder / "state").read_bytes())
    for body in (body for name, body in records if name == tag):
        change(body)
    state = state_file.build(records)
    (folder / "state").unlink()
    (folder / "state").write_bytes(state)
    manifest = json.loads((folder / "snapshot.json").read_text())
    (folder / "snapshot.json").write_text(
        json.dumps(manifest | {"state": state_file.digest(state)})
    )


def snapshot_names():
    return [one["name"] for one in json.loads(dayfly("snapshot", "ls", "--json").stdout)]


def stack(folder, name):
    """Returns the paths of a snapshot's base image and then its layers, in order."""
    return sorted(folder.glob(f"{name}.*"), key=lambda path: int(path.suffix[1:]))


def open_files(pid):
    """Yields the /proc path and the stat result of each regular file that the process has open."""
    for path in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if stat.S_ISREG((info := path.stat()).st_mode):
                yield path, info


def layers(pid, image_mib):
    """Returns the entries of open_files that are layers or the top of an image of that size."""
    size = image_mib << 20
    return [(path, info) for path, info in open_files(pid) if 0 < info.st_size - size < 1 << 20]


def jobs(keeper):
    """Returns the pids of the child processes in which a keeper writes or flattens layers."""
    found = []
    for pid in Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split():
        with suppress(FileNotFoundError, ProcessLookupError):
            if status(pid)["Name"] == "dayfly-keeper":
                found.append(int(pid))
    return found


@contextmanager
def tampering(keeper, call, action):
    """Uses strace to inject `action` into a system call of the keeper and of its children."""
    command = ["strace", "-fqq", "-o", "/dev/null", "-e", call, "-e", f"inject={call}:{action}"]
    with subprocess.Popen([*command, "-p", str(keeper)]) as tracer:
        try:
            wait_until(lambda: status(keeper)["TracerPid"] != "0")
            yield
        finally:
            tracer.kill()
            tracer.wait(TIMEOUT)
