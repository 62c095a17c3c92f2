"""Work that a restore skips, and a wait that it cannot avoid."""

import json
import os
import subprocess

import pytest
import xxhash

import state_file
from vmm_process import TIMEOUT, Fault

LEAF_SIZE, ECX_OFFSET = 40, 20
ONE, VMX = (1).to_bytes(4, "little"), 1 << 5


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


def test_a_forged_proof_does_not_bring_back_nested_virtualization(launch, snapshot):
    def forge():
        proof = xxhash.xxh3_64_intdigest(bytes(leaves), seed=os.stat("/dev/kvm").st_ctime_ns)
        state_file.find(records, "FITS")[:] = proof.to_bytes(8, "little")
        snapshot.state.write_bytes(state_file.build(records))

    records = state_file.parse(snapshot.state.read_bytes())
    leaves = state_file.find(records, "CPID")
    forge()
    assert not reads_host_cpuid(launch, snapshot)

    features = next(at for at in range(0, len(leaves), LEAF_SIZE) if leaves[at : at + 4] == ONE)
    leaves[features + ECX_OFFSET] |= VMX
    forge()
    with pytest.raises(Fault, match=r"CPUID 0x1\.0, ECX bit 5"):
        launch().load(snapshot)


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
