#include "vmm/x86/fit_proof.h"

#include <sys/stat.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"

/* The kernel makes /dev/kvm anew whenever KVM is loaded, so the node's time identifies both the
 * boot and KVM's settings. A node from before the boot was made by hand, and identifies nothing. */
uint64_t fit_proof_make(const struct vm *vm, const struct cpuid *cpuid)
{
    int64_t booted = clock_ns(CLOCK_REALTIME) - clock_ns(CLOCK_BOOTTIME);
    struct stat node;

    if (fstat(vm->kvm, &node) < 0)
        return FIT_PROOF_NONE;

    int64_t made = node.st_ctim.tv_sec * NS_PER_SECOND + node.st_ctim.tv_nsec;
    if (made < booted)
        return FIT_PROOF_NONE;
    return XXH3_64bits_withSeed(cpuid->leaves, cpuid->count * sizeof *cpuid->leaves,
                                (uint64_t)made);
}
