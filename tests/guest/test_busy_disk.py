"""A busy disk's interrupt registers are mirrored in memory."""

from host import kvm_counter

READS = 500
READ = f"dd if=/dev/vda of=/dev/null bs=4k count={READS} iflag=direct"


def test_a_busy_disk_needs_no_exit_to_the_vmm_and_neither_does_its_forks(box):
    def exits_for_reads(sandbox):
        before = kvm_counter(sandbox, "mmio_exits")
        sandbox.shell(READ)
        return kvm_counter(sandbox, "mmio_exits") - before

    assert exits_for_reads(box) > 100, "the first interrupts are the control"
    with box.fork() as child:
        child.shell(READ)
        assert exits_for_reads(box) < 100 and exits_for_reads(child) < 100
