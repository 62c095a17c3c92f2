/* Features by name, and whether a host has all that a guest was shown. */
#include <asm/kvm_para.h>
#include <errno.h>
#include <string.h>

#include "vmm/x86/cpuid.h"

#define REGISTER(name) offsetof(struct kvm_cpuid_entry2, name)

/* The registers that promise features, with the names of their bits from bit 0; "-" has none. */
static const struct feature_word {
    uint32_t leaf, subleaf;
    size_t offset;
    const char *names;
} feature_words[] = {
    {1, 0, REGISTER(ecx),
     "sse3 pclmulqdq - - - - - - - ssse3 - - fma cx16 - - - pcid - sse4_1 sse4_2 x2apic movbe "
     "popcnt tsc_deadline aes xsave - avx f16c rdrand hypervisor"},
    {1, 0, REGISTER(edx),
     "fpu vme de pse tsc msr pae mce cx8 apic - sep mtrr pge mca cmov pat pse36 - clflush - - - "
     "mmx fxsr sse sse2 ss ht"},
    {7, 0, REGISTER(ebx),
     "fsgsbase tsc_adjust sgx bmi1 hle avx2 - smep bmi2 erms invpcid rtm - - mpx - avx512f "
     "avx512dq rdseed adx smap avx512ifma - clflushopt clwb - avx512pf avx512er avx512cd sha_ni "
     "avx512bw avx512vl"},
    {7, 0, REGISTER(ecx),
     "- avx512vbmi umip pku - waitpkg avx512_vbmi2 shstk gfni vaes vpclmulqdq avx512_vnni "
     "avx512_bitalg - avx512_vpopcntdq - la57 - - - - - rdpid"},
    {7, 0, REGISTER(edx),
     "- - - - fsrm - - - avx512_vp2intersect - md_clear - - - serialize - tsxldtrk - - - - - - "
     "avx512_fp16 - - spec_ctrl intel_stibp flush_l1d arch_capabilities - spec_ctrl_ssbd"},
    {7, 1, REGISTER(eax), "- - - - avx_vnni avx512_bf16"},
    {7, 1, REGISTER(edx), "- - - - avx_vnni_int8 avx_ne_convert"},
    {7, 2, REGISTER(edx), "intel_psfd ipred_ctrl rrsba_ctrl ddpd_u bhi_ctrl mcdt_no"},
    {0xd, 0, REGISTER(eax),
     "xsave_x87 xsave_sse xsave_avx - - xsave_opmask xsave_zmm_hi256 xsave_hi16_zmm - xsave_pkru"},
    {0xd, 1, REGISTER(eax), "xsaveopt xsavec xgetbv1 xsaves"},
    {LEAF_AMD_FEATURES, 0, REGISTER(ecx), "lahf_lm - - - - abm sse4a misalignsse 3dnowprefetch"},
    {LEAF_AMD_FEATURES, 0, REGISTER(edx),
     "- - - - - - - - - - - syscall - - - - - - - - nx - mmxext - - fxsr_opt pdpe1gb rdtscp - lm"},
    {LEAF_AMD_POWER, 0, REGISTER(edx), "- - - - - - - - invtsc"},
    {LEAF_AMD_SIZES, 0, REGISTER(ebx),
     "clzero - xsaveerptr - - - - - - wbnoinvd - - amd_ibpb - amd_ibrs amd_stibp - - - - - - - - "
     "amd_ssbd virt_ssbd amd_ssb_no"},
    {LEAF_AMD_MORE_FEATURES, 0, REGISTER(eax),
     "- - lfence_rdtsc - - verw_clear null_sel_clr_base - autoibrs"},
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

/* It ends at a space, and is empty past the last one. */
static const char *name_of(const struct feature_word *word, int bit)
{
    const char *name = word->names;

    for (int i = 0; i < bit && *name; i++) {
        name += strcspn(name, " ");
        name += *name == ' ';
    }
    return name;
}

bool cpuid_copy_feature(struct cpuid *guest, const struct cpuid *host, const char *name,
                        size_t length)
{
    for (size_t i = 0; i < ARRAY_LEN(feature_words); i++) {
        const struct feature_word *word = &feature_words[i];
        struct kvm_cpuid_entry2 *leaf = cpuid_edit(guest, word->leaf, word->subleaf);

        for (int bit = 0; leaf && bit < 32; bit++) {
            const char *known = name_of(word, bit);

            if (strcspn(known, " ") != length || memcmp(known, name, length) != 0)
                continue;

            uint32_t offered = read_word(host, word) & BIT(bit);
            memcpy((char *)leaf + word->offset, &(uint32_t){read_word(guest, word) | offered},
                   sizeof offered);
            return offered != 0;
        }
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

/* Both the saved area and those in the guest's memory have the first host's layout. */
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
        uint32_t missing =
            read_word(guest, &feature_words[i]) & ~read_word(host, &feature_words[i]);

        if (missing) {
            name_missing(&feature_words[i], __builtin_ctz(missing), err);
            return -1;
        }
    }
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
