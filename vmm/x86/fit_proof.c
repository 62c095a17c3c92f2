#include "vmm/x86/fit_proof.h"

#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/clock.h"

/* The kernel makes /dev/kvm anew whenever KVM is loaded, and a container gets a new one whenever it
 * starts. So the node's time identifies the boot, and usually KVM's settings too. A node on a disk
 * can outlast a boot, and identifies nothing. */
uint64_t fit_proof_make(const struct vm *vm, const struct cpuid *cpuid)
{
    struct statfs place;
    struct stat node;

    if (fstatfs(vm->kvm, &place) < 0 || place.f_type != TMPFS_MAGIC || fstat(vm->kvm, &node) < 0)
        return FIT_PROOF_NONE;

    int64_t made = node.st_ctim.tv_sec * NS_PER_SECOND + node.st_ctim.tv_nsec;
    return XXH3_64bits_withSeed(cpuid->leaves, cpuid->count * sizeof *cpuid->leaves,
                                (uint64_t)made);
}
