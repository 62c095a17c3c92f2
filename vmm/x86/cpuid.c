#include "vmm/x86/cpuid.h"

#include <asm/kvm_para.h>
#include <cpuid.h>

#define ECX_VMX BIT(5)
#define ECX_PERFORMANCE BIT(15)
#define ECX_TSC_DEADLINE BIT(24)
#define ECX_HYPERVISOR BIT(31)
#define EDX_MANY_THREADS BIT(28)
#define MORE_ECX_SHADOW_STACK BIT(7)
#define MORE_EDX_AMX (BIT(22) | BIT(24) | BIT(25))
#define MORE_1_EAX_AMX BIT(21)
#define MORE_1_EDX_AMX BIT(8)
#define XSAVE_EAX_AMX (BIT(17) | BIT(18))
#define XSAVE_1_ECX_CET (BIT(11) | BIT(12))
#define XSAVE_LEGACY_SIZE 576 /* the FXSAVE area and the header */
#define AMD_FAMILY_ZEN_3_AND_4 0x19
#define AMD_ECX_SVM BIT(2)
#define AMD_ECX_PERFORMANCE BIT(23)

struct kvm_cpuid_entry2 *cpuid_edit(struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf)
{
    for (uint32_t i = 0; i < cpuid->count; i++) {
        if (cpuid->leaves[i].function == leaf && cpuid->leaves[i].index == subleaf)
            return &cpuid->leaves[i];
    }
    return NULL;
}

struct kvm_cpuid_entry2 cpuid_find(const struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf)
{
    const struct kvm_cpuid_entry2 *found = cpuid_edit((struct cpuid *)cpuid, leaf, subleaf);

    return found ? *found : (struct kvm_cpuid_entry2){0};
}

unsigned cpuid_physical_bits(const struct cpuid *cpuid)
{
    return cpuid_find(cpuid, LEAF_AMD_SIZES, 0).eax & 0xff;
}

/* Nested virtualization, performance counters, shadow stacks and asynchronous page faults are
 * hidden, because they have state that is not saved. The first two also expose a lot of kernel code
 * to a hostile guest.
 *
 * AMX is hidden because it needs a permission that the VMM does not request. Without that, hosts
 * before Linux 6.4 offer one of its two XSAVE parts, and a guest that enables only that one faults
 * as it boots. */
static void choose_features(struct kvm_cpuid_entry2 *leaf, bool has_tsc_deadline)
{
    switch (leaf->function) {
    case LEAF_FEATURES:
        leaf->ecx &= ~(ECX_VMX | ECX_PERFORMANCE);
        leaf->ecx |= ECX_HYPERVISOR | (has_tsc_deadline ? ECX_TSC_DEADLINE : 0);
        leaf->edx |= EDX_MANY_THREADS;
        break;
    case LEAF_AMD_FEATURES:
        leaf->ecx &= ~(AMD_ECX_SVM | AMD_ECX_PERFORMANCE);
        break;
    case LEAF_MORE_FEATURES:
        if (leaf->index == 0) {
            leaf->ecx &= ~MORE_ECX_SHADOW_STACK;
            leaf->edx &= ~MORE_EDX_AMX;
        } else if (leaf->index == 1) {
            leaf->eax &= ~MORE_1_EAX_AMX;
            leaf->edx &= ~MORE_1_EDX_AMX;
        }
        break;
    case LEAF_XSAVE:
        if (leaf->index == 0)
            leaf->eax &= ~XSAVE_EAX_AMX;
        break;
    case LEAF_AMX_TILES:
    case LEAF_AMX_MULTIPLIER:
    case LEAF_PERFORMANCE:
    case LEAF_AMD_PERFORMANCE:
        leaf->eax = leaf->ebx = leaf->ecx = leaf->edx = 0;
        break;
    case KVM_CPUID_FEATURES:
        leaf->eax &= ~(BIT(KVM_FEATURE_ASYNC_PF) | BIT(KVM_FEATURE_ASYNC_PF_VMEXIT) |
                       BIT(KVM_FEATURE_ASYNC_PF_INT));
        break;
    default:
        break;
    }
}

void cpuid_choose_features(struct cpuid *cpuid, bool has_tsc_deadline)
{
    for (uint32_t i = 0; i < cpuid->count; i++)
        choose_features(&cpuid->leaves[i], has_tsc_deadline);
}

int cpuid_read_host(struct cpuid *cpuid, const struct vm *vm, struct error *err)
{
    cpuid->count = CPUID_LEAVES_MAX;
    cpuid->padding = 0;
    TRY(KVM_CALL(vm->kvm, KVM_GET_SUPPORTED_CPUID, cpuid, err));
    cpuid_choose_features(cpuid, vm_capability(vm, KVM_CAP_TSC_DEADLINE_TIMER));
    return 0;
}

void cpuid_fill_description(struct cpuid *cpuid)
{
    for (uint32_t function = LEAF_BRAND; function <= LEAF_AMD_FIRST_CACHE; function++) {
        struct kvm_cpuid_entry2 *leaf = cpuid_edit(cpuid, function, 0);

        if (leaf && !(leaf->eax | leaf->ebx | leaf->ecx | leaf->edx))
            __get_cpuid(function, &leaf->eax, &leaf->ebx, &leaf->ecx, &leaf->edx);
    }
}

static void set_bits(uint32_t *word, unsigned first, unsigned width, uint32_t value)
{
    *word = (*word & ~((BIT(width) - 1) << first)) | value << first;
}

/* Returns the number of APIC id bits that are needed to number `count` vCPUs. */
static unsigned core_bits(unsigned count)
{
    return count > 1 ? 32 - (unsigned)__builtin_clz(count - 1) : 0;
}

static void place_core(struct kvm_cpuid_entry2 *leaf, unsigned index, unsigned count,
                       unsigned threads)
{
    bool last_level_cache = (leaf->eax >> 5 & 7) == 3;

    switch (leaf->function) {
    case LEAF_FEATURES:
        set_bits(&leaf->ebx, 16, 8, count);
        set_bits(&leaf->ebx, 24, 8, index);
        break;
    case LEAF_INTEL_CACHES:
    case LEAF_AMD_CACHES:
        if (leaf->eax == 0) /* the end of the list */
            break;
        set_bits(&leaf->eax, 14, 12, last_level_cache ? count - 1 : threads - 1);
        if (leaf->function == LEAF_INTEL_CACHES)
            set_bits(&leaf->eax, 26, 6, count / threads - 1);
        break;
    case LEAF_AMD_SIZES:
        set_bits(&leaf->ecx, 0, 8, count - 1);
        set_bits(&leaf->ecx, 12, 4, core_bits(count));
        break;
    case LEAF_AMD_TOPOLOGY:
        leaf->eax = index;
        leaf->ebx = (threads - 1) << 8 | index / threads;
        leaf->ecx = 0;
        break;
    default:
        break;
    }
}

/* Adds a topology leaf, which KVM reports as empty. Its subleaves describe the threads of a core,
 * the cores, and the end of the list. */
static void add_levels(struct cpuid *cpuid, uint32_t function, unsigned index, unsigned count,
                       unsigned threads)
{
    const uint32_t shifts[] = {threads - 1, core_bits(count), 0};
    const uint32_t members[] = {threads, count, 0};
    const uint32_t types[] = {1, 2, 0};

    for (uint32_t level = 0; level < 3 && cpuid->count < CPUID_LEAVES_MAX; level++) {
        cpuid->leaves[cpuid->count++] = (struct kvm_cpuid_entry2){
            .function = function,
            .index = level,
            .flags = KVM_CPUID_FLAG_SIGNIFCANT_INDEX,
            .eax = shifts[level],
            .ebx = members[level],
            .ecx = types[level] << 8 | level,
            .edx = index,
        };
    }
}

void cpuid_set_topology(struct cpuid *cpuid, unsigned index, unsigned count, unsigned threads)
{
    uint32_t highest = cpuid_find(cpuid, LEAF_VENDOR, 0).eax;
    uint32_t kept = 0;

    for (uint32_t i = 0; i < cpuid->count; i++) {
        struct kvm_cpuid_entry2 leaf = cpuid->leaves[i];

        place_core(&leaf, index, count, threads);
        if (leaf.function != LEAF_TOPOLOGY && leaf.function != LEAF_TOPOLOGY_V2)
            cpuid->leaves[kept++] = leaf;
    }
    cpuid->count = kept;
    if (highest >= LEAF_TOPOLOGY)
        add_levels(cpuid, LEAF_TOPOLOGY, index, count, threads);
    if (highest >= LEAF_TOPOLOGY_V2)
        add_levels(cpuid, LEAF_TOPOLOGY_V2, index, count, threads);
}

/* KVM in Linux 6.1 offers none of these features, so each would tie a guest to a newer host kernel.
 * Without them, a guest protects itself as it does on a 6.1 host. */
static const char *const tied_to_kernel[] = {
    /* Linux uses retpolines instead. */
    "autoibrs",
    /* Linux issues the full IBPB, of which this is a weaker form. */
    "sbpb",
    /* Without these claims, Linux assumes the worst of IBPB and IBRS. */
    "ibpb_brtype",
    "amd_ibpb_ret",
    "amd_ibrs_same_mode",
    /* Linux flushes the L1D cache only for its own guests, or if booted with l1d_flush=on. */
    "flush_l1d",
    /* IBT is one half of CET. The other half, shadow stacks, is hidden from every guest. */
    "ibt",
    /* These are of no use without performance counters. */
    "ds",
    "dtes64",
};

static unsigned family_of(const struct cpuid *cpuid)
{
    uint32_t signature = cpuid_find(cpuid, LEAF_FEATURES, 0).eax;

    return (signature >> 8 & 0xf) + (signature >> 20 & 0xff);
}

static void hide_kernel_differences(struct cpuid *cpuid)
{
    struct kvm_cpuid_entry2 *xsave = cpuid_edit(cpuid, LEAF_XSAVE, 1);

    for (size_t i = 0; i < ARRAY_LEN(tied_to_kernel); i++)
        cpuid_hide(cpuid, tied_to_kernel[i]);
    if (xsave)
        xsave->ecx &= ~XSAVE_1_ECX_CET;
    if (cpuid_find(cpuid, LEAF_VENDOR, 0).ebx != signature_AMD_ebx)
        return;
    /* Only some host kernels also report AMD's IBRS and IBPB bits as Intel's spec_ctrl bit. */
    if (cpuid_has(cpuid, "amd_ibrs") && cpuid_has(cpuid, "amd_ibpb"))
        cpuid_hide(cpuid, "spec_ctrl");
    /* This family has the TSA flaws, though Linux 6.18 can report it as free of them. */
    if (family_of(cpuid) == AMD_FAMILY_ZEN_3_AND_4) {
        cpuid_hide(cpuid, "tsa_sq_no");
        cpuid_hide(cpuid, "tsa_l1_no");
    }
}

void cpuid_trim_xsave(struct cpuid *cpuid)
{
    struct kvm_cpuid_entry2 *whole = cpuid_edit(cpuid, LEAF_XSAVE, 0);
    struct kvm_cpuid_entry2 more = cpuid_find(cpuid, LEAF_XSAVE, 1);
    uint32_t size = XSAVE_LEGACY_SIZE;

    if (!whole)
        return;

    uint64_t user = (uint64_t)whole->edx << 32 | whole->eax;
    uint64_t supervisor = (uint64_t)more.edx << 32 | more.ecx;
    for (struct kvm_cpuid_entry2 *leaf = cpuid->leaves; leaf < cpuid->leaves + cpuid->count;
         leaf++) {
        if (leaf->function != LEAF_XSAVE || leaf->index < XSAVE_FIRST_MOVABLE || leaf->index >= 64)
            continue;
        if (user >> leaf->index & 1)
            size = MAX(size, leaf->ebx + leaf->eax);
        else if (!(supervisor >> leaf->index & 1))
            leaf->eax = leaf->ebx = leaf->ecx = leaf->edx = 0;
    }
    whole->ebx = whole->ecx = user ? size : 0;
}

void cpuid_hide_at_boot(struct cpuid *cpuid)
{
    /* UMWAIT and TPAUSE would let any program of the guest idle the host's core. */
    cpuid_hide(cpuid, "waitpkg");
    /* Linux and GCC have dropped MPX, and it would tie a guest to CPUs before Ice Lake. */
    cpuid_hide(cpuid, "mpx");
    cpuid_hide(cpuid, "xsave_bndregs");
    cpuid_hide(cpuid, "xsave_bndcsr");
    hide_kernel_differences(cpuid);
    cpuid_trim_xsave(cpuid);
}
