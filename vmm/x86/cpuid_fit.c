/* Looks up CPU features by name, and checks that a host has every feature that a guest has seen. */
#include <asm/kvm_para.h>
#include <errno.h>
#include <string.h>

#include "vmm/x86/cpuid.h"

#define REGISTER(name) offsetof(struct kvm_cpuid_entry2, name)

/* The registers that hold feature bits, with the bits' names from bit 0 up. "-" marks a bit without
 * a name. */
static const struct feature_word {
    uint32_t leaf, subleaf;
    size_t offset;
    const char *names;
} feature_words[] = {
    {1, 0, REGISTER(ecx),
     "sse3 pclmulqdq dtes64 - - - - - - ssse3 - - fma cx16 - - - pcid - sse4_1 sse4_2 x2apic movbe "
     "popcnt tsc_deadline aes xsave - avx f16c rdrand hypervisor"},
    {1, 0, REGISTER(edx),
     "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 - clflush - ds - "
     "mmx fxsr sse sse2 ss ht"},
    {7, 0, REGISTER(ebx),
     "fsgsbase tsc_adjust sgx bmi1 hle avx2 fdp_excptn_only smep bmi2 erms invpcid rtm - "
     "zero_fcs_fds mpx - avx512f avx512dq rdseed adx smap avx512ifma - clflushopt clwb - avx512pf "
     "avx512er avx512cd sha_ni "
     "avx512bw avx512vl"},
    {7, 0, REGISTER(ecx),
     "- avx512vbmi umip pku - waitpkg avx512_vbmi2 shstk gfni vaes vpclmulqdq avx512_vnni "
     "avx512_bitalg - avx512_vpopcntdq - la57 - - - - - rdpid - bus_lock_detect cldemote - movdiri "
     "movdir64b"},
    {7, 0, REGISTER(edx),
     "- - - - fsrm - - - avx512_vp2intersect - md_clear - - - serialize - tsxldtrk - - - ibt - - "
     "avx512_fp16 - - spec_ctrl intel_stibp flush_l1d arch_capabilities - spec_ctrl_ssbd"},
    {7, 1, REGISTER(eax), "- - - - avx_vnni avx512_bf16 - - - - fzrm fsrs fsrc"},
    {7, 1, REGISTER(edx),
     "- - - - avx_vnni_int8 avx_ne_convert - - - - - - - - prefetchiti - - - - avx10"},
    {7, 2, REGISTER(edx), "intel_psfd ipred_ctrl rrsba_ctrl ddpd_u bhi_ctrl mcdt_no"},
    {0xd, 0, REGISTER(eax),
     "xsave_x87 xsave_sse xsave_avx xsave_bndregs xsave_bndcsr xsave_opmask xsave_zmm_hi256 "
     "xsave_hi16_zmm - xsave_pkru"},
    {0xd, 1, REGISTER(eax), "xsaveopt xsavec xgetbv1 xsaves xfd"},
    {LEAF_AMD_FEATURES, 0, REGISTER(ecx),
     "lahf_lm cmp_legacy - - cr8_legacy abm sse4a misalignsse 3dnowprefetch osvw - - - - - - - - - "
     "- - - topoext"},
    /* AMD repeats much of leaf 1 here. A search by name finds the bit in leaf 1. */
    {LEAF_AMD_FEATURES, 0, REGISTER(edx),
     "fpu vme de pse tsc msr pae mce cx8 apic - syscall mtrr pge mca cmov pat pse36 - - nx - "
     "mmxext mmx fxsr fxsr_opt pdpe1gb rdtscp - lm"},
    {LEAF_AMD_POWER, 0, REGISTER(edx), "- - - - - - - - invtsc"},
    {LEAF_AMD_SIZES, 0, REGISTER(ebx),
     "clzero - xsaveerptr - - - - - - wbnoinvd - - amd_ibpb - amd_ibrs amd_stibp - "
     "amd_stibp_always_on - amd_ibrs_same_mode - - - - amd_ssbd virt_ssbd amd_ssb_no - amd_psfd - "
     "amd_ibpb_ret"},
    {LEAF_AMD_MORE_FEATURES, 0, REGISTER(eax),
     "no_nested_data_bp wrmsr_xx_base_ns lfence_rdtsc - - verw_clear null_sel_clr_base - autoibrs "
     "no_smm_ctl_msr - - - - - - - - - - - - - - - - - sbpb ibpb_brtype srso_no "
     "srso_user_kernel_no"},
    {LEAF_AMD_MORE_FEATURES, 0, REGISTER(ecx), "- tsa_sq_no tsa_l1_no"},
    {KVM_CPUID_FEATURES, 0, REGISTER(eax),
     "kvmclock kvm_nop_io_delay - kvmclock2 - kvm_steal_time kvm_pv_eoi kvm_pv_unhalt - "
     "kvm_pv_tlb_flush - kvm_pv_ipi kvm_poll_control kvm_pv_sched_yield - - - - - - - - - - "
     "kvmclock_stable"},
};

static uint32_t read_word(const struct cpuid *cpuid, const struct feature_word *word)
{
    struct kvm_cpuid_entry2 leaf = cpuid_find(cpuid, word->leaf, word->subleaf);
    uint32_t value;

    memcpy(&value, (char *)&leaf + word->offset, sizeof value);
    return value;
}

/* Returns the name of a bit, which ends at the next space. It is empty past the last name. */
static const char *name_of(const struct feature_word *word, int bit)
{
    const char *name = word->names;

    for (int i = 0; i < bit && *name; i++) {
        name += strcspn(name, " ");
        name += *name == ' ';
    }
    return name;
}

/* Returns the word that has the feature whose name is `length` bytes at `name`, or NULL. */
static const struct feature_word *find_feature(const char *name, size_t length, uint32_t *mask)
{
    for (size_t i = 0; i < ARRAY_LEN(feature_words); i++) {
        const char *known = feature_words[i].names;

        for (*mask = 1; *known; *mask <<= 1) {
            size_t known_length = strcspn(known, " ");

            if (known_length == length && memcmp(known, name, length) == 0)
                return &feature_words[i];
            known += known_length + (known[known_length] == ' ');
        }
    }
    return NULL;
}

/* Sets a register of feature bits. Returns false if the leaf is absent. */
static bool write_word(struct cpuid *cpuid, const struct feature_word *word, uint32_t value)
{
    struct kvm_cpuid_entry2 *leaf = cpuid_edit(cpuid, word->leaf, word->subleaf);

    if (leaf)
        memcpy((char *)leaf + word->offset, &value, sizeof value);
    return leaf != NULL;
}

bool cpuid_copy_feature(struct cpuid *guest, const struct cpuid *host, const char *name,
                        size_t length)
{
    uint32_t mask;
    const struct feature_word *word = find_feature(name, length, &mask);

    return word && read_word(host, word) & mask &&
           write_word(guest, word, read_word(guest, word) | mask);
}

bool cpuid_has(const struct cpuid *cpuid, const char *name)
{
    uint32_t mask;
    const struct feature_word *word = find_feature(name, strlen(name), &mask);

    return word && read_word(cpuid, word) & mask;
}

void cpuid_hide(struct cpuid *cpuid, const char *name)
{
    uint32_t mask;
    const struct feature_word *word = find_feature(name, strlen(name), &mask);

    if (word)
        write_word(cpuid, word, read_word(cpuid, word) & ~mask);
}

static bool is_same_model(const struct cpuid *guest, const struct cpuid *host)
{
    return cpuid_find(guest, LEAF_FEATURES, 0).eax == cpuid_find(host, LEAF_FEATURES, 0).eax;
}

static unsigned avx10_version(const struct cpuid *cpuid)
{
    return cpuid_find(cpuid, LEAF_AVX10, 0).ebx & 0xff;
}

/* AVX10.1 is another name for the AVX-512 features, which have their own bits. */
static bool is_first_avx10(const struct cpuid *guest, const struct cpuid *host)
{
    (void)host;
    return avx10_version(guest) == 1;
}

/* Which bits KVM reports depends on the host's kernel as well as on its CPU. A guest that saw one
 * of these runs the same on a host that does not report it, provided that the host has the features
 * in `instead` and that `condition` holds.
 *
 * A bit is not listed if the guest would fault on using it, or if it depends on microcode. */
static const struct equivalent {
    const char *name, *instead[2];
    bool (*condition)(const struct cpuid *guest, const struct cpuid *host);
} equivalents[] = {
    /* Intel and AMD report the same speculation controls in different leaves, and KVM gives the
     * guest those MSRs for either bit. */
    {"spec_ctrl", {"amd_ibrs", "amd_ibpb"}},
    {"intel_stibp", {"amd_stibp"}},
    {"spec_ctrl_ssbd", {"amd_ssbd"}},
    {"amd_ibrs", {"spec_ctrl"}},
    {"amd_ibpb", {"spec_ctrl"}},
    {"amd_stibp", {"intel_stibp"}},
    {"amd_ssbd", {"spec_ctrl_ssbd"}},
    {"avx10", {"avx512_fp16"}, is_first_avx10},
    /* These are only performance hints. Without support, PREFETCHIT0 and PREFETCHIT1 are NOPs. */
    {"fzrm"},
    {"fsrs"},
    {"fsrc"},
    {"prefetchiti"},
    /* These tell the guest what it must not rely on. */
    {"wrmsr_xx_base_ns"},
    {"no_smm_ctl_msr"},
    /* The debug store is for the performance counters, which are hidden from every guest. */
    {"ds"},
    {"dtes64"},
    /* These describe the silicon, so a guest is as safe on the same model as it was before. */
    {"amd_ibrs_same_mode", .condition = is_same_model},
    {"amd_ibpb_ret", .condition = is_same_model},
    {"srso_user_kernel_no", .condition = is_same_model},
    {"tsa_sq_no", .condition = is_same_model},
    {"tsa_l1_no", .condition = is_same_model},
};

static bool has_equivalent(const struct cpuid *guest, const struct cpuid *host, const char *name)
{
    size_t length = strcspn(name, " ");

    for (const struct equivalent *one = equivalents; one < equivalents + ARRAY_LEN(equivalents);
         one++) {
        if (strlen(one->name) == length && memcmp(one->name, name, length) == 0)
            return (!one->instead[0] || cpuid_has(host, one->instead[0])) &&
                   (!one->instead[1] || cpuid_has(host, one->instead[1])) &&
                   (!one->condition || one->condition(guest, host));
    }
    return false;
}

static void name_missing(const struct feature_word *word, int bit, struct error *err)
{
    const char *name = name_of(word, bit);

    if (*name && *name != '-')
        error_record(err, EBADMSG, "it needs CPU feature %.*s, which this host lacks",
                     (int)strcspn(name, " "), name);
    else
        error_record(err, EBADMSG,
                     "it needs the CPU feature in CPUID %#x.%u, E%cX bit %d, which this host lacks",
                     word->leaf, word->subleaf, (int)('A' + (word->offset - REGISTER(eax)) / 4),
                     bit);
}

/* Checks that each XSAVE part has the same offset on this host. Both the saved area and the areas
 * in guest memory have the original host's layout. */
static int compare_xsave(const struct cpuid *guest, const struct cpuid *host, struct error *err)
{
    uint32_t parts = cpuid_find(guest, LEAF_XSAVE, 0).eax;

    for (uint32_t part = XSAVE_FIRST_MOVABLE; part < 32; part++) {
        if (!(parts & BIT(part)))
            continue;

        uint32_t then = cpuid_find(guest, LEAF_XSAVE, part).ebx;
        uint32_t now = cpuid_find(host, LEAF_XSAVE, part).ebx;
        if (then != now)
            return error_set(err, EBADMSG,
                             "it has part %u of the XSAVE area at offset %u, and this host at %u",
                             part, then, now);
    }
    return 0;
}

static int compare(const struct cpuid *guest, const struct cpuid *host, struct error *err)
{
    if (cpuid_find(guest, LEAF_VENDOR, 0).ebx != cpuid_find(host, LEAF_VENDOR, 0).ebx)
        return error_set(err, EBADMSG, "it was taken on another maker's CPU");
    for (size_t i = 0; i < ARRAY_LEN(feature_words); i++) {
        const struct feature_word *word = &feature_words[i];

        for (uint32_t missing = read_word(guest, word) & ~read_word(host, word); missing;
             missing &= missing - 1) {
            if (!has_equivalent(guest, host, name_of(word, __builtin_ctz(missing)))) {
                name_missing(word, __builtin_ctz(missing), err);
                return -1;
            }
        }
    }
    if (avx10_version(guest) > MAX(avx10_version(host), 1))
        return error_set(err, EBADMSG, "it needs version %u of AVX10, and this host has version %u",
                         avx10_version(guest), avx10_version(host));
    if (cpuid_physical_bits(guest) > cpuid_physical_bits(host))
        return error_set(err, EBADMSG, "it needs %u bits of physical address, and this host has %u",
                         cpuid_physical_bits(guest), cpuid_physical_bits(host));
    return compare_xsave(guest, host, err);
}

int cpuid_check_fit(const struct cpuid *guest, const struct cpuid *host, struct error *err)
{
    if (compare(guest, host, err) < 0)
        return error_hint(err, "take the snapshot on this host, on one with the same CPU model, or "
                               "with a baseline CPU that this host has");
    return 0;
}
