"""Firecracker's published Go SDK, unchanged, drives the jailer and the VMM. See gosdk/main.go."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

import files
from microvm import BOOT_ARGS
from vmm_process import TIMEOUT, wait_until

JAILED_ID = 64123
CGROUPS = Path("/sys/fs/cgroup")


@pytest.fixture
def folder(kit, tmp_path_factory):
    """A directory with the programs and disks. Its path is short, because socket paths deep inside
    it have a length limit."""
    folder = tmp_path_factory.mktemp("sdk")
    for path in kit.values():
        Path(shutil.copy(path, folder)).chmod(0o755)
    files.install(files.JAILER, folder / "jailer")
    for name in "first", "second":
        files.make_disk(folder / name, f"the {name} disk")
    (folder / "jails").mkdir()
    return folder


@pytest.fixture
def jail_id():
    """An id prefix for jails. Teardown removes the cgroups that the jailer leaves to its caller."""
    name = f"sdk{os.getpid()}"
    yield name
    for parent in CGROUPS / "firecracker", CGROUPS / "cpuset/firecracker":
        for cgroup in parent.glob(f"{name}-*"):
            wait_until(lambda procs=cgroup / "cgroup.procs": not procs.read_text())
            cgroup.rmdir()
        with suppress(OSError):
            parent.rmdir()


def run_client(**flags):
    command = [files.built("gosdk"), *(f"-{k.replace('_', '-')}={v}" for k, v in flags.items())]
    patient = {
        "FIRECRACKER_GO_SDK_INIT_TIMEOUT_SECONDS": str(TIMEOUT),
        "FIRECRACKER_GO_SDK_REQUEST_TIMEOUT_MILLISECONDS": str(TIMEOUT * 1000),
    }
    with subprocess.Popen(
        command, env=os.environ | patient, stdout=subprocess.PIPE, start_new_session=True
    ) as client:
        try:
            output, _ = client.communicate(timeout=2 * TIMEOUT)
        finally:
            # A client that fails leaves its VMM behind.
            with suppress(ProcessLookupError):
                os.killpg(client.pid, signal.SIGKILL)
    assert client.returncode == 0
    return json.loads(output)


@pytest.mark.uninstrumented
def test_the_sdk_boots_uses_saves_and_loads_a_jailed_guest(folder, jail_id, new_tap):
    tap = new_tap(owner=JAILED_ID)
    seen = run_client(
        folder=folder,
        id=jail_id,
        owner=JAILED_ID,
        boot_args=f"{BOOT_ARGS} acpi=off",
        tap=tap.name,
        host_ip=tap.host,
        guest_ip=tap.guest,
    )

    def working(word, **more):
        devices = {"network": word, "vsock": word, "metadata": word}
        return {"owner": str(JAILED_ID), "cpus": "2", **devices, **more}

    assert seen == {
        "booted": working("one", drive="the first disk"),
        "swapped": {"drive": "the second disk"},
        "loaded": working("two", drive="the second disk", note="remembered"),
    }
