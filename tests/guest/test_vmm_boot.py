"""The kinds of kernel and the sizes of machine that Linux boots on."""

import pytest

from vmm_linux import Linux
from vmm_process import Launcher

pytestmark = pytest.mark.long

VCPUS_MAX = 32


@pytest.fixture
def launch(tmp_path):
    with Launcher(tmp_path, Linux) as launcher:
        yield launcher


def test_bzimage_boots_with_its_command_line(launch):
    guest = launch().boot("bzImage", boot_args="colour=green")
    assert "colour=green" in guest.run("cat /proc/cmdline").split()
    assert guest.run("nproc") == "1"


@pytest.mark.slow
def test_every_vcpu_of_the_largest_machine_runs_before_and_after_a_restore(launch):
    where = (
        f"for i in $(seq 0 {VCPUS_MAX - 1}); do taskset -c $i cut -d' ' -f39 /proc/self/stat; done"
    )
    every = [str(cpu) for cpu in range(VCPUS_MAX)]
    guest = launch().boot(vcpus=VCPUS_MAX, mib=256)
    assert guest.run(where).split() == every
    assert guest.run("cat /sys/devices/system/cpu/cpu0/topology/package_cpus_list") == "0-31"
    assert launch().load(guest.save()).run(where).split() == every
