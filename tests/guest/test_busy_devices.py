"""A busy device's interrupt registers are mirrored in memory."""

import pytest

from host import kvm_counter

READS = 500
READ = f"dd if=/dev/vda of=/dev/null bs=4k count={READS} iflag=direct"
DRIVER = "/sys/bus/virtio/drivers/virtio_rng"


def test_a_busy_disk_needs_no_exit_to_the_vmm_and_neither_does_its_forks(box):
    def exits_for_reads(sandbox):
        before = kvm_counter(sandbox, "mmio_exits")
        sandbox.shell(READ)
        return kvm_counter(sandbox, "mmio_exits") - before

    assert exits_for_reads(box) > 100, "the first interrupts are the control"
    with box.fork() as child:
        child.shell(READ)
        assert exits_for_reads(box) < 100 and exits_for_reads(child) < 100


@pytest.mark.long
def test_a_mirrored_device_can_be_reset_and_driven_again(box):
    busy = "dd if=/dev/hwrng bs=64 count=300 iflag=fullblock 2>/dev/null | wc -c"
    rebind = f"cd {DRIVER}; device=$(echo virtio*); echo $device >unbind; echo $device >bind"
    for _ in range(3):
        before = kvm_counter(box, "mmio_exits")
        assert box.shell(busy) == str(64 * 300)
        assert kvm_counter(box, "mmio_exits") - before < 2 * 200
        box.shell(rebind)
