#include "vmm/x86/cpuid.h"

#include <asm/kvm_para.h>
#include <cpuid.h>
#include <errno.h>
#include <string.h>

#define BIT(n) (UINT32_C(1) << (n))
#define REGISTER(name) offsetof(struct kvm_cpuid_entry2, name)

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
#define AMD_ECX_SVM BIT(2)
#define AMD_ECX_PERFORMANCE BIT(23)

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

struct kvm_cpuid_entry2 cpuid_find(const struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf)
{
    for (uint32_t i = 0; i < cpuid->count; i++) {
        if (cpuid->leaves[i].function == leaf && cpuid->leaves[i].index == subleaf)
            return cpuid->leaves[i];
    }
    return (struct kvm_cpuid_entry2){0};
}

struct kvm_cpuid_entry2 *cpuid_edit(struct cpuid *cpuid, uint32_t leaf, uint32_t subleaf)
{
    for (uint32_t i = 0; i < cpuid->count; i++) {
        if (cpuid->leaves[i].function == leaf && cpuid->leaves[i].index == subleaf)
            return &cpuid->leaves[i];
    }
    return NULL;
}

unsigned cpuid_physical_bits(const struct cpuid *cpuid)
{
    return cpuid_find(cpuid, LEAF_AMD_SIZES, 0).eax & 0xff;
}

/* Nested guests, performance counters, shadow stacks and asynchronous page faults all keep state
 * that is not saved. The first two are also much code for a hostile guest to reach.
 *
 * AMX needs a permission that the VMM does not ask for. Without it, hosts before Linux 6.4 offer
 * one of its two XSAVE parts, and a guest that enables only that one faults as it boots. */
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

static void set_bits(uint32_t *word, unsigned first, unsigned width, uint32_t value)
{
    *word = (*word & ~((BIT(width) - 1) << first)) | value << first;
}

/* How many bits of an APIC id number the vCPUs. */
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
        set_bits(&leaf->eax, 14, 12, last_level_cache ? count - 1 : threads - 1);
        if (leaf->function == LEAF_INTEL_CACHES && leaf->eax != 0)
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

/* KVM reports the topology leaves empty. Their levels: threads of a core, cores, the end. */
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

/* QEMU's emulator can deliver an injected interrupt again, at any time before the next exit and
 * even with interrupts off. An end-of-interrupt that exits comes before the handler takes a lock.
 */
static bool is_emulated(void)
{
    uint32_t highest, name[3];

    __cpuid(KVM_CPUID_SIGNATURE, highest, name[0], name[1], name[2]);
    return memcmp(name, "TCGTCGTCGTCG", sizeof name) == 0;
}

/* UMWAIT and TPAUSE would let any program of the guest idle the host's core. */
void cpuid_hide_at_boot(struct cpuid *cpuid)
{
    for (struct kvm_cpuid_entry2 *leaf = cpuid->leaves; leaf < cpuid->leaves + cpuid->count;
         leaf++) {
        if (leaf->function == KVM_CPUID_FEATURES && is_emulated())
            leaf->eax &= ~BIT(KVM_FEATURE_PV_EOI);
        if (leaf->function == LEAF_MORE_FEATURES && leaf->index == 0)
            leaf->ecx &= ~bit_WAITPKG;
    }
}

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
