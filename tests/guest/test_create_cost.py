"""The work in a create stays near what is recorded here. After a gain, record the new count."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from cli import Sandbox

pytestmark = pytest.mark.uninstrumented

LINUX = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
# A KVM that can map pages ahead takes one more system call for each run of the working set.
CAN_PREFAULT = LINUX >= (6, 11)
# No two bakes are alike, and timers fire on the way. With no working set there are 1,900 faults.
SYSTEM_CALLS, CALLS_TOLERANCE = 1920 if CAN_PREFAULT else 1270, 1.4
GUEST_PAGE_FAULTS, FAULTS_TOLERANCE = 100, 4
KVM_COUNTERS = Path("/sys/kernel/debug/kvm")


def test_system_calls(baked, tmp_path):
    """Of every process, from the command's start to the end of the teardown."""
    trace = ["strace", "-fqq", "-c", "-U", "calls,name", "-o", tmp_path / "summary"]
    subprocess.run([*trace, "dayfly", "run", "--", "/bin/true"], input=b"", check=True)
    total = int((tmp_path / "summary").read_text().split()[-2])
    assert SYSTEM_CALLS / CALLS_TOLERANCE < total < SYSTEM_CALLS * CALLS_TOLERANCE


def count_faults():
    with Sandbox() as box:
        box.exec("/bin/true")
        (folder,) = KVM_COUNTERS.glob(f"{box.inspect()['vmm_pid']}-*")
        return int((folder / "pf_taken").read_text())


@pytest.mark.skipif(not KVM_COUNTERS.is_dir(), reason="KVM's counters need debugfs")
@pytest.mark.skipif(not CAN_PREFAULT, reason="KVM maps pages ahead from Linux 6.11 on")
def test_guest_page_faults(baked):
    """The least of a few, since a timer that fires on the way brings in its own pages."""
    assert 0 < min(count_faults() for _ in range(3)) < GUEST_PAGE_FAULTS * FAULTS_TOLERANCE
