/* usage: bench-floor MEMORY_FILE ENTRY
 *
 * Does the minimum that any VMM must do to run a saved guest: it creates a VM, its memory, an
 * irqchip and a vCPU. It copies the guest's first output byte to stdout, and then waits to be
 * killed. */
#include <asm/processor-flags.h>
#include <err.h>
#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "virtio/memory.h"
#include "vmm/x86/layout.h"

#define EFER_LONG_MODE 0x500
#define CPUID_LONG_MODE (1U << 29)
#define MUST(call) must((long)(call), #call)

static long must(long result, const char *call)
{
    if (result == -1)
        err(EXIT_FAILURE, "%s", call);
    return result;
}

static void add_memory(int vm, const char *path)
{
    int fd = (int)MUST(open(path, O_RDONLY));
    uint64_t size = (uint64_t)MUST(lseek(fd, 0, SEEK_END));
    uint64_t host = (uint64_t)MUST(
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, fd, 0));
    uint64_t low = MIN(size, MEMORY_HOLE_START);
    struct kvm_userspace_memory_region below = {0, 0, 0, low, host};
    struct kvm_userspace_memory_region above = {1, 0, MEMORY_HOLE_END, size - low, host + low};

    MUST(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &below));
    if (size > low)
        MUST(ioctl(vm, KVM_SET_USER_MEMORY_REGION, &above));
}

static void enter_long_mode(int vcpu, uint64_t entry)
{
    const struct {
        uint32_t count, padding;
        struct kvm_cpuid_entry2 leaf;
    } cpuid = {.count = 1, .leaf = {.function = 0x80000001, .edx = CPUID_LONG_MODE}};
    const struct kvm_segment data = {.limit = UINT32_MAX, .type = 3, .present = 1, .s = 1, .g = 1};
    struct kvm_sregs special = {
        .cs = {.limit = UINT32_MAX, .type = 0xb, .present = 1, .s = 1, .l = 1, .g = 1},
        .ss = data,
        .ds = data,
        .tr = {.limit = UINT16_MAX, .type = 0xb, .present = 1},
        .cr0 = X86_CR0_PE | X86_CR0_ET | X86_CR0_PG,
        .cr3 = LAYOUT_PAGE_TABLES,
        .cr4 = X86_CR4_PAE,
        .efer = EFER_LONG_MODE,
    };

    MUST(ioctl(vcpu, KVM_SET_CPUID2, &cpuid));
    MUST(ioctl(vcpu, KVM_SET_SREGS, &special));
    MUST(ioctl(vcpu, KVM_SET_REGS, &(struct kvm_regs){.rip = entry, .rflags = X86_EFLAGS_FIXED}));
}

int main(int argc, char **argv)
{
    if (argc != 3)
        errx(EXIT_FAILURE, "usage: bench-floor MEMORY_FILE ENTRY");

    int kvm = (int)MUST(open("/dev/kvm", O_RDWR));
    int vm = (int)MUST(ioctl(kvm, KVM_CREATE_VM, 0));
    add_memory(vm, argv[1]);
    MUST(ioctl(vm, KVM_CREATE_IRQCHIP, 0));

    int vcpu = (int)MUST(ioctl(vm, KVM_CREATE_VCPU, 0));
    struct kvm_run *run = mmap(NULL, 2 * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, vcpu, 0);
    MUST(run);
    enter_long_mode(vcpu, strtoull(argv[2], NULL, 0));
    MUST(ioctl(vcpu, KVM_RUN, 0));
    if (run->exit_reason != KVM_EXIT_IO)
        errx(EXIT_FAILURE, "the guest gave exit %u, and no byte", run->exit_reason);
    MUST(write(STDOUT_FILENO, (char *)run + run->io.data_offset, 1));
    return pause();
}
