"""The work in a create stays near what is recorded here. After a gain, record the new count."""

import subprocess

import pytest

from cli import Sandbox
from host import LINUX, kvm_counter

pytestmark = pytest.mark.uninstrumented

# A KVM that can map pages ahead takes one more system call for each run of the working set.
CAN_PREFAULT = LINUX >= (6, 11)
SYSTEM_CALLS, CALLS_TOLERANCE = 1500 if CAN_PREFAULT else 1100, 1.2
# No two bakes are alike, and timers fire on the way. With no working set there are 1,900 faults.
GUEST_PAGE_FAULTS_MAX = 250
# Without huge pages, KVM maps 1,500.
SMALL_PAGES_MAX = 1150
# With small pages only, Python takes 3,000.
PYTHON_PAGE_FAULTS_MAX = 2300

needs_prefault = pytest.mark.skipif(
    not CAN_PREFAULT, reason="KVM maps pages ahead from Linux 6.11 on"
)


@pytest.fixture(scope="module")
def calls(baked, tmp_path_factory):
    """How often all processes make each call, from the command's start to the teardown's end."""
    summary = tmp_path_factory.mktemp("trace") / "summary"
    trace = ["strace", "-fqq", "-c", "-U", "calls,name", "-o", summary]
    subprocess.run([*trace, "dayfly", "run", "--", "/bin/true"], input=b"", check=True)
    rows = [line.split() for line in summary.read_text().splitlines()]
    return {name: int(count) for count, name in rows if count.isdigit()}


def test_system_calls(calls):
    assert SYSTEM_CALLS / CALLS_TOLERANCE < calls["total"] < SYSTEM_CALLS * CALLS_TOLERANCE


def test_no_network_namespace_is_made(calls):
    assert "unshare" not in calls and calls["setns"] == 1


def least(counter, *command):
    """The least of a few, since a timer that fires on the way brings in its own pages."""

    def once():
        with Sandbox() as box:
            box.exec(*command)
            return kvm_counter(box, counter)

    return min(once() for _ in range(3))


@needs_prefault
def test_guest_page_faults(baked):
    assert 0 < least("pf_taken", "/bin/true") < GUEST_PAGE_FAULTS_MAX


@needs_prefault
def test_small_pages(huge_layers):
    assert 0 < least("pages_4k", "/bin/true") < SMALL_PAGES_MAX


@needs_prefault
def test_a_first_python_takes_few_faults_and_reads_nothing_from_the_disk(huge_layers):
    assert least("pf_taken", "python3", "-c", "print(1)") < PYTHON_PAGE_FAULTS_MAX
    with Sandbox() as box:
        reads = "read -r count _ </sys/block/vda/stat; echo $count"
        counts = box.shell(f"{reads}; python3 -c 1; {reads}; cat /bin/tar >/dev/null; {reads}")
        before, after_python, after_cold_file = counts.split()
        assert before == after_python != after_cold_file
