#include "vmm/x86/baseline.h"

#include <asm/kvm_para.h>
#include <cpuid.h>
#include <errno.h>
#include <string.h>

#define ALL UINT32_MAX
#define PHYSICAL_BITS_MIN 36
#define VIRTUAL_BITS 48

/* The features of each level. Speculation controls are left out, because they come with microcode
 * and so differ between hosts of one model. ARCH_CAPABILITIES is left out too, as is any other
 * claim that the CPU is free of a flaw. */
static const struct {
    enum cpu_level level;
    const char *names;
    bool only_intel;
} features[] = {
    /* The psABI's own features come first, so that an error names one of them if it can. */
    {CPU_V2, "fpu cx8 cmov mmx fxsr sse sse2 syscall"},
    {CPU_V2, "sse3 ssse3 sse4_1 sse4_2 popcnt cx16 lahf_lm"},
    {CPU_V3, "avx avx2 bmi1 bmi2 f16c fma abm movbe xsave xsave_x87 xsave_sse xsave_avx"},
    {CPU_V4, "avx512f avx512bw avx512cd avx512dq avx512vl"},
    {CPU_V4, "xsave_opmask xsave_zmm_hi256 xsave_hi16_zmm"},
    /* The guest's kernel uses these. */
    {CPU_V2, "de pse tsc msr pae mce apic sep mtrr pge mca pat pse36 clflush ht nx lm"},
    /* KVM emulates these on any CPU, in every release that Dayfly runs on. */
    {CPU_V2, "x2apic tsc_deadline hypervisor kvmclock kvmclock2 kvmclock_stable kvm_nop_io_delay"},
    {CPU_V2, "kvm_steal_time kvm_pv_eoi kvm_pv_unhalt kvm_pv_tlb_flush kvm_pv_ipi"},
    {CPU_V2, "kvm_poll_control kvm_pv_sched_yield"},
    /* All servers of the level have these, and a guest is slower or less safe without them. */
    {CPU_V3, "aes pclmulqdq fsgsbase smep rdtscp xsaveopt"},
    {CPU_V4, "smap"},
    /* Linux assumes that an Intel baseline has Meltdown. Without these, it would flush the TLB on
     * every system call. */
    {CPU_V3, "pcid invpcid", true},
};

/* The leaves that a baseline guest sees. The masks keep the bits that only describe the CPU, and do
 * not promise a feature. */
static const struct shown_leaf {
    uint32_t function, eax, ebx, ecx, edx;
} shown_leaves[] = {
    {LEAF_VENDOR, ALL, ALL, ALL, ALL},
    {LEAF_FEATURES, ALL, ALL},
    {LEAF_INTEL_DESCRIPTORS, ALL, ALL, ALL, ALL},
    {LEAF_INTEL_CACHES, ALL, ALL, ALL, ALL},
    {LEAF_POWER, 1 << 2}, /* KVM's APIC timer never stops */
    {LEAF_MORE_FEATURES},
    {LEAF_XSAVE},
    {KVM_CPUID_SIGNATURE, ALL, ALL, ALL, ALL},
    {KVM_CPUID_FEATURES},
    {LEAF_AMD_VENDOR, ALL, ALL, ALL, ALL},
    {LEAF_AMD_FEATURES, ALL},
    {LEAF_BRAND, ALL, ALL, ALL, ALL},
    {LEAF_BRAND + 1, ALL, ALL, ALL, ALL},
    {LEAF_BRAND + 2, ALL, ALL, ALL, ALL},
    {LEAF_AMD_FIRST_CACHE, ALL, ALL, ALL, ALL},
    {LEAF_AMD_LATER_CACHES, ALL, ALL, ALL, ALL},
    {LEAF_AMD_SIZES},
};

static void copy_description(struct cpuid *guest, struct kvm_cpuid_entry2 leaf)
{
    if (leaf.function == LEAF_VENDOR)
        leaf.eax = MIN(leaf.eax, LEAF_XSAVE);
    if (leaf.function == LEAF_AMD_VENDOR)
        leaf.eax = MIN(leaf.eax, LEAF_AMD_SIZES);
    for (size_t i = 0; i < ARRAY_LEN(shown_leaves); i++) {
        const struct shown_leaf *shown = &shown_leaves[i];

        if (shown->function == leaf.function) {
            leaf.eax &= shown->eax;
            leaf.ebx &= shown->ebx;
            leaf.ecx &= shown->ecx;
            leaf.edx &= shown->edx;
            guest->leaves[guest->count++] = leaf;
        }
    }
}

static int copy_features(struct cpuid *guest, const struct cpuid *host, const char *names,
                         struct error *err)
{
    for (size_t length; (length = strcspn(names, " ")); names += length + (names[length] == ' ')) {
        if (!cpuid_copy_feature(guest, host, names, length))
            return error_set(err, ENOTSUP, "it needs CPU feature %.*s, which this host lacks",
                             (int)length, names);
    }
    return 0;
}

/* The CPU itself decides the XSAVE area's layout, so each part keeps the host's size and offset. */
static void describe_xsave(struct cpuid *guest, const struct cpuid *host)
{
    for (uint32_t part = XSAVE_FIRST_MOVABLE; part < 32; part++) {
        struct kvm_cpuid_entry2 *leaf = cpuid_edit(guest, LEAF_XSAVE, part);

        if (leaf) {
            leaf->eax = cpuid_find(host, LEAF_XSAVE, part).eax;
            leaf->ebx = cpuid_find(host, LEAF_XSAVE, part).ebx;
        }
    }
    cpuid_trim_xsave(guest);
}

/* Reports as few physical address bits as possible. Linux's L1TF mitigation needs the upper half of
 * the address space to hold no memory. */
static int describe_addresses(struct cpuid *guest, const struct cpuid *host, uint64_t memory_size,
                              struct error *err)
{
    struct kvm_cpuid_entry2 *sizes = cpuid_edit(guest, LEAF_AMD_SIZES, 0);
    uint64_t end = memory_size + (MEMORY_HOLE_END - MEMORY_HOLE_START);
    unsigned bits = PHYSICAL_BITS_MIN;

    while (end > UINT64_C(1) << (bits - 1))
        bits++;
    if (!sizes || bits > cpuid_physical_bits(host))
        return error_set(err, ENOTSUP,
                         "its memory needs %u bits of physical address, and this host has %u", bits,
                         cpuid_physical_bits(host));
    sizes->eax = VIRTUAL_BITS << 8 | bits;
    return 0;
}

int baseline_apply(struct cpuid *cpuid, enum cpu_level level, uint64_t memory_size,
                   struct error *err)
{
    if (level == CPU_HOST)
        return 0;

    bool is_intel = cpuid_find(cpuid, LEAF_VENDOR, 0).ebx == signature_INTEL_ebx;
    struct cpuid guest = {0};

    for (uint32_t i = 0; i < cpuid->count; i++)
        copy_description(&guest, cpuid->leaves[i]);
    for (size_t i = 0; i < ARRAY_LEN(features); i++) {
        if (features[i].level <= level && (is_intel || !features[i].only_intel) &&
            copy_features(&guest, cpuid, features[i].names, err) < 0) {
            error_record_context(err, "%s", cpu_level_names[level]);
            return error_hint(err, "choose a lower CPU level, or \"host\"");
        }
    }
    describe_xsave(&guest, cpuid);
    TRY(describe_addresses(&guest, cpuid, memory_size, err));
    *cpuid = guest;
    return 0;
}
