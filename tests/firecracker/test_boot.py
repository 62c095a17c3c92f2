"""Booting the Firecracker way and with ACPI, and ending by Ctrl-Alt-Del."""

import struct

import pytest

from files import MIB
from microvm import ECHO_PORT, drive, interface, vsock

CPUS = "/sys/devices/system/cpu"


def siblings(guest):
    return guest.run(f"cat {CPUS}/cpu?/topology/thread_siblings_list").split()


def has_acpi(guest):
    return guest.attempt("test -e /sys/firmware/acpi/tables/DSDT")[0] == 0


@pytest.fixture(scope="module")
def taps(new_tap):
    return new_tap(), new_tap()


@pytest.fixture(scope="module")
def guest(shared_microvm, taps):
    return shared_microvm().boot(
        interface("first", taps[0], guest_mac="06:00:00:00:00:2a"),
        interface("second", taps[1], mtu=1280),
        vsock(),
        boot_args=f"ip={taps[0].guest}:::255.255.255.0::eth0:off",
        vcpu_count=3,
    )


def test_the_mp_table_brings_up_every_vcpu(guest):
    assert not has_acpi(guest)
    assert siblings(guest) == ["0", "1", "2"]
    for cpu in range(3):
        assert guest.run(f"taskset -c {cpu} cut -d ' ' -f 39 /proc/self/stat") == str(cpu)


def test_the_command_line_names_the_root_and_each_device(guest):
    words = guest.run("cat /proc/cmdline").split()
    assert {"root=/dev/vda", "ro"} <= set(words)
    assert sum(word.startswith("virtio_mmio.device=") for word in words) == 4
    assert len(guest.run("ls /sys/bus/virtio/devices").split()) == 4


def test_the_guest_has_kvm_clock(guest):
    clocks = guest.run("cat /sys/devices/system/clocksource/*/available_clocksource")
    assert "kvm-clock" in clocks.split()


def test_the_kernel_sets_up_the_first_interface(guest, taps):
    assert guest.run("cat /sys/class/net/eth0/address") == "06:00:00:00:00:2a"
    assert guest.pings(taps[0])


def test_an_interface_has_the_mtu_that_it_was_given(guest):
    assert guest.run("cat /sys/class/net/eth[01]/mtu").split() == ["1500", "1280"]


def test_vsock_works_both_ways(guest):
    guest.run(f"vsock_peer echo {ECHO_PORT}")
    assert guest.echo_over_vsock(b"inward") == b"inward"
    assert guest.send_over_vsock("outward") == "outward"


def test_smt_pairs_the_vcpus(microvm):
    guest = microvm().boot(vcpu_count=4, smt=True)
    assert siblings(guest) == ["0-1", "0-1", "2-3", "2-3"]


def test_acpi_boots_a_writable_root_by_its_partuuid(microvm, kit, tmp_path):
    root = kit["root"].read_bytes()
    partition = struct.pack("<4xB3xII", 0x83, MIB // 512, len(root) // 512)
    mbr = struct.pack("<440xI2x64sH", 0x0DA7F1E5, partition, 0xAA55)
    disk = tmp_path / "disk"
    disk.write_bytes(mbr.ljust(MIB, b"\0") + root)

    root_drive = drive("root", disk, is_root_device=True, partuuid="0da7f1e5-01")
    guest = microvm().boot(root_drive, acpi=True, vcpu_count=2)
    assert has_acpi(guest)
    assert guest.run("nproc") == "2"
    assert {"root=PARTUUID=0da7f1e5-01", "rw"} <= set(guest.run("cat /proc/cmdline").split())
    guest.run("echo written by the guest >/note && sync")
    assert b"written by the guest" in disk.read_bytes()


def test_huge_pages_back_the_memory(huge_pages, microvm, guest):
    huge = microvm().boot(huge_pages="2M")
    huge.touch_memory(48)
    assert huge.host_kib("HugetlbPages") >= 48 << 10
    assert huge.host_kib("RssAnon") < 16 << 10
    assert guest.host_kib("HugetlbPages") == 0


@pytest.mark.parametrize("acpi", [False, True], ids=["mp-table", "acpi"])
def test_ctrl_alt_del_ends_the_vmm(microvm, acpi):
    guest = microvm().boot(acpi=acpi)
    guest.await_success("grep -q kbd /proc/bus/input/devices")
    guest.put("/actions", {"action_type": "SendCtrlAltDel"})
    # A panic would end it with 0 as well.
    guest.read_until(b"reboot: Restarting system")
    assert guest.wait() == 0
