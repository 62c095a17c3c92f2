#include "vmm/prefault.h"

#include <sys/mman.h>

/* Linux 6.11 added these. */
#ifndef KVM_PRE_FAULT_MEMORY
struct kvm_pre_fault_memory {
    uint64_t gpa, size, flags, padding[5];
};

#define KVM_CAP_PRE_FAULT_MEMORY 236
#define KVM_PRE_FAULT_MEMORY _IOWR(KVMIO, 0xd5, struct kvm_pre_fault_memory)
#endif

static void copy_run(const struct guest_memory *memory, struct layer_run run)
{
    madvise(memory->host + run.first * PAGE_BYTES, run.count * PAGE_BYTES, MADV_POPULATE_WRITE);
}

static void map_run(int vcpu, struct layer_run run)
{
    uint64_t offset = run.first * PAGE_BYTES;
    struct kvm_pre_fault_memory range = {
        offset < MEMORY_HOLE_START ? offset : offset - MEMORY_HOLE_START + MEMORY_HOLE_END,
        run.count * PAGE_BYTES};

    ioctl(vcpu, KVM_PRE_FAULT_MEMORY, &range);
}

/* The private copies are made first. KVM maps a page as writable, and logs it as dirty, only if it
 * is already writable in the VMM. */
void prefault(const struct machine *machine, const struct working_set *set)
{
    const struct guest_memory *memory = &machine->memory;

    if (set->rehearsing)
        madvise(memory->host, memory->size, MADV_RANDOM);
    for (size_t i = 0; i < set->written.count; i++) {
        if (set->written.runs[i].kind == RUN_DATA)
            copy_run(memory, set->written.runs[i]);
    }
    if (set->touched.count == 0 || !vm_capability(&machine->vm, KVM_CAP_PRE_FAULT_MEMORY))
        return;
    for (size_t i = 0; i < set->touched.count; i++) {
        if (set->touched.runs[i].kind == RUN_DATA)
            map_run(machine->vcpus.each[0].fd, set->touched.runs[i]);
    }
}
