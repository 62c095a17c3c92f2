/* Builds the CPUID that a guest sees. */
#pragma once

#include "vmm/vm.h"

#define CPUID_LEAVES_MAX 256

#define BIT(n) (UINT32_C(1) << (n))

#define LEAF_VENDOR 0
#define LEAF_FEATURES 1
#define LEAF_INTEL_DESCRIPTORS 2
#define LEAF_INTEL_CACHES 4
#define LEAF_POWER 6
#define LEAF_MORE_FEATURES 7
#define LEAF_PERFORMANCE 0xa
#define LEAF_TOPOLOGY 0xb
#define LEAF_XSAVE 0xd
#define LEAF_AMX_TILES 0x1d
#define LEAF_AMX_MULTIPLIER 0x1e
#define LEAF_TOPOLOGY_V2 0x1f
#define LEAF_AVX10 0x24
#define LEAF_AMD_VENDOR 0x80000000
#define LEAF_AMD_FEATURES 0x80000001
#define LEAF_BRAND 0x80000002 /* the first of three leaves */
#define LEAF_AMD_FIRST_CACHE 0x80000005
#define LEAF_AMD_LATER_CACHES 0x80000006
#define LEAF_AMD_POWER 0x80000007
#define LEAF_AMD_SIZES 0x80000008
#define LEAF_AMD_CACHES 0x8000001d
#define LEAF_AMD_TOPOLOGY 0x8000001e
#define LEAF_AMD_MORE_FEATURES 0x80000021
#define LEAF_AMD_PERFORMANCE 0x80000022

/* The first two parts of the XSAVE area, x87 and SSE, have fixed offsets. */
#define XSAVE_FIRST_MOVABLE 2

/* This has the same layout as struct kvm_cpuid2. */
struct cpuid {
    uint32_t count, padding;
    struct kvm_cpuid_entry2 leaves[CPUID_LEAVES_MAX];
};

/* If the leaf is absent, cpuid_find returns zeros and cpuid_edit returns NULL. */
struct kvm_cpuid_entry2 cpuid_find(const struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf);
struct kvm_cpuid_entry2 *cpuid_edit(struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf);

unsigned cpuid_physical_bits(const struct cpuid *cpuid);

/* Removes from KVM's supported features those whose state a snapshot cannot hold. */
void cpuid_choose_features(struct cpuid *cpuid, bool has_tsc_deadline);

/* Reads all the features that this host offers, and applies cpuid_choose_features. */
int cpuid_read_host(struct cpuid *cpuid, const struct vm *vm, struct error *err);

/* Takes the brand string and AMD's L1 cache from the processor where KVM has left them empty, as
 * older kernels do. */
void cpuid_fill_description(struct cpuid *cpuid);

/* Empties the leaves of hidden XSAVE parts, and corrects the area's size. Call it after hiding
 * any. */
void cpuid_trim_xsave(struct cpuid *cpuid);

/* Hides features that a newly booted guest should not use. A restored guest that has already seen
 * them keeps them. */
void cpuid_hide_at_boot(struct cpuid *cpuid);

/* Describes vCPU `index` of `count`, all in one socket. `threads` is 1 or 2 for each core. */
void cpuid_set_topology(struct cpuid *cpuid, unsigned index, unsigned count, unsigned threads);

/* The remaining functions are in cpuid_fit.c. */

/* Gives `guest` the feature whose name is the `length` bytes at `name`. Returns false if `host`
 * lacks it. */
bool cpuid_copy_feature(struct cpuid *guest, const struct cpuid *host, const char *name,
                        size_t length);

bool cpuid_has(const struct cpuid *cpuid, const char *name);
void cpuid_hide(struct cpuid *cpuid, const char *name);

/* Fails with EBADMSG, and names the feature, if `guest` has seen one that `host` lacks and has no
 * equivalent for. It also fails if the guest has wider physical addresses, a later version of
 * AVX10, or a different layout of the XSAVE area. */
int cpuid_check_fit(const struct cpuid *guest, const struct cpuid *host, struct error *err);
