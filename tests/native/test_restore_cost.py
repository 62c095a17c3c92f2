"""Work that a restore skips, and a wait that it cannot avoid."""

import json
import os
import subprocess

import pytest

import state_file
from vmm_process import TIMEOUT


def reads_host_cpuid(launch, snapshot):
    vmm = launch("--level", "Debug")
    assert vmm.load(snapshot).answers()
    return "host cpu read" in vmm.log


def test_the_cpuid_is_checked_only_for_a_state_from_another_kvm(launch, snapshot):
    assert not reads_host_cpuid(launch, snapshot)
    records = state_file.parse(snapshot.state.read_bytes())
    state_file.find(records, "FITS")[0] ^= 1
    snapshot.state.write_bytes(state_file.build(records))
    assert reads_host_cpuid(launch, snapshot)


def vcpu_finding(tmp_path, *wrapper):
    done = subprocess.run(
        [*wrapper, "dayfly", "doctor", "--json"],
        env=os.environ | {"DAYFLY_HOME": str(tmp_path / "home")},
        stdout=subprocess.PIPE,
        timeout=TIMEOUT,
    )
    return next(one for one in json.loads(done.stdout) if one["check"] == "vCPU latency")


@pytest.mark.uninstrumented
def test_doctor_names_a_first_vcpu_that_waits(launch, tmp_path):
    """No test host has this wait, so strace adds it."""
    slow = ["strace", "-qq", "-o", "/dev/null", "-e", "ioctl", "-e", "inject=ioctl:delay_exit=20ms"]
    finding = vcpu_finding(tmp_path, *slow)
    assert finding["verdict"] == "warning" and "for its first vCPU" in finding["message"]
    assert vcpu_finding(tmp_path)["verdict"] == "ok"
