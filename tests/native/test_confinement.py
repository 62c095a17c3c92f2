"""The VMM's filters before it has a machine, and what it does when the host refuses it things."""

import ctypes
import errno
import re
import resource
import struct
from pathlib import Path

import pytest

from vmm_process import format_request, read_response, wait_until

KVM_RUN = 0xAE80


def status(pid, key):
    return re.search(rf"^{key}:\s+(\S+)", Path(f"/proc/{pid}/status").read_text(), re.M)[1]


@pytest.mark.uninstrumented
@pytest.mark.parametrize(
    ("flags", "added"), [((), 1), (("--one-ring",), 1), (("--no-seccomp",), 0)]
)
def test_a_filter_is_on_before_the_state_file_is_read(launch, snapshot, flags, added):
    vmm = launch(*flags)
    assert vmm.state == "Not started"
    filters = int(status(vmm.process.pid, "Seccomp_filters"))
    assert filters == int(status("self", "Seccomp_filters")) + added
    assert vmm.load(snapshot).state == "Running"


@pytest.mark.uninstrumented
@pytest.mark.parametrize(("flags", "rings"), [((), 2), (("--one-ring",), 1)])
def test_a_state_file_gets_no_more_than_the_one_ring(launch, tmp_path, flags, rings):
    (tmp_path / "disk").write_bytes(bytes(4096))
    drives = [
        {"drive_id": name, "path_on_host": tmp_path / "disk", "io_engine": "Async"} for name in "ab"
    ]
    parent = launch().boot(drives=drives)
    if "cannot use io_uring" in parent.log:
        pytest.skip("this host has no io_uring")
    clone = launch(*flags).load(parent.save())
    assert clone.descriptors().count("anon_inode:[io_uring]") == rings


def refuse_to_run():
    """Makes each KVM_RUN fail as it does while KVM cannot start its worker thread."""
    load, jump_if_equal, give = 0x20, 0x15, 0x06
    steps = [
        (load, 0, 0, 0),
        (jump_if_equal, 0, 3, 16),  # ioctl
        (load, 0, 0, 24),
        (jump_if_equal, 0, 1, KVM_RUN),
        (give, 0, 0, 0x50000 | errno.EAGAIN),
        (give, 0, 0, 0x7FFF0000),
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(38, 1, 0, 0, 0) == 0  # PR_SET_NO_NEW_PRIVS
    assert prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0) == 0


def test_a_vcpu_that_kvm_keeps_refusing_sleeps_and_then_names_the_cause(launch):
    vmm = launch(preexec_fn=refuse_to_run).boot()
    [vcpu] = [
        task.name
        for task in Path(f"/proc/{vmm.process.pid}/task").iterdir()
        if task.name != str(vmm.process.pid)
    ]
    wait_until(lambda: int(status(vcpu, "voluntary_ctxt_switches")) > 20)
    vmm.pause()
    vmm.resume()
    assert vmm.wait() == 1
    assert "raise the limit on tasks" in vmm.log


@pytest.mark.uninstrumented
@pytest.mark.parametrize("running", [False, True])
def test_the_api_sleeps_while_it_has_no_descriptor_and_then_answers(launch, running):
    vmm = launch("--api-sock", "api")
    pid, path = vmm.process.pid, vmm.folder / "api"
    wait_until(lambda: status(pid, "Seccomp_filters") != status("self", "Seccomp_filters"))
    if running:
        vmm.connect(path).boot()
        held = len(vmm.descriptors())
        vmm.api.close()
        wait_until(lambda: len(list(Path(f"/proc/{pid}/fd").iterdir())) < held)

    soft, hard = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (3, hard))
    vmm.connect(path).api.sendall(format_request("GET", "/"))
    sleeps = int(status(pid, "voluntary_ctxt_switches"))
    wait_until(lambda: int(status(pid, "voluntary_ctxt_switches")) > sleeps + 3)

    resource.prlimit(pid, resource.RLIMIT_NOFILE, (soft, hard))
    assert read_response(vmm.api)["state"] == ("Running" if running else "Not started")
