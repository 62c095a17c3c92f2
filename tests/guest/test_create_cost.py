"""The work in a create stays near what is recorded here. After a gain, record the new count."""

import subprocess
from pathlib import Path

import pytest

SYSTEM_CALLS, GUEST_PAGE_FAULTS = 1000, 1960
# The plain rig's guests take more timer interrupts on the way, and no two bakes are alike.
TOLERANCE = 1.4
KVM_COUNTERS = Path("/sys/kernel/debug/kvm")


def test_system_calls(baked, tmp_path):
    """Of every process, from the command's start to the end of the teardown."""
    trace = ["strace", "-fqq", "-c", "-U", "calls,name", "-o", tmp_path / "summary"]
    subprocess.run([*trace, "dayfly", "run", "--", "/bin/true"], input=b"", check=True)
    total = int((tmp_path / "summary").read_text().split()[-2])
    assert SYSTEM_CALLS / TOLERANCE < total < SYSTEM_CALLS * TOLERANCE


@pytest.mark.skipif(not KVM_COUNTERS.is_dir(), reason="KVM's counters need debugfs")
def test_guest_page_faults(box):
    box.exec("/bin/true")
    (folder,) = KVM_COUNTERS.glob(f"{box.inspect()['vmm_pid']}-*")
    faults = int((folder / "pf_taken").read_text())
    assert GUEST_PAGE_FAULTS / TOLERANCE < faults < GUEST_PAGE_FAULTS * TOLERANCE
