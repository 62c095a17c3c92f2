/* Tests CPU baselines on made-up hosts that imitate the models they are named for. Their feature
 * bits come from the compiler's and the kernel's headers, so they also check the table of feature
 * names. */
#include "vmm/x86/baseline.h"

#include <asm/kvm_para.h>
#include <cpuid.h>

#include "tests/unit/test.h"

#define V2_EDX 0x178bfbfd
#define V2_ECX_OF_KVM (1U << 21 | 1U << 24 | 1U << 31) /* x2APIC, TSC deadline, hypervisor */
#define V2_ECX \
    (bit_SSE3 | bit_SSSE3 | bit_SSE4_1 | bit_SSE4_2 | bit_POPCNT | bit_CMPXCHG16B | V2_ECX_OF_KVM)
#define V3_ECX \
    (V2_ECX | bit_AVX | bit_F16C | bit_FMA | bit_MOVBE | bit_XSAVE | bit_AES | bit_PCLMUL)
#define V3_EBX (bit_AVX2 | bit_BMI | bit_BMI2 | bit_FSGSBASE | SMEP)
#define V4_EBX \
    (V3_EBX | bit_AVX512F | bit_AVX512BW | bit_AVX512CD | bit_AVX512DQ | bit_AVX512VL | SMAP)
#define PCID (1 << 17)
#define INVPCID (1 << 10)
#define SMEP (1 << 7)
#define SMAP (1 << 20)
#define RDTSCP (1 << 27)
#define SYSCALL_NX_LM (1 << 11 | 1 << 20 | bit_LM)
#define PARAVIRTUAL                                                                              \
    (1 << KVM_FEATURE_CLOCKSOURCE | 1 << KVM_FEATURE_NOP_IO_DELAY |                              \
     1 << KVM_FEATURE_CLOCKSOURCE2 | 1 << KVM_FEATURE_STEAL_TIME | 1 << KVM_FEATURE_PV_EOI |     \
     1 << KVM_FEATURE_PV_UNHALT | 1 << KVM_FEATURE_PV_TLB_FLUSH | 1 << KVM_FEATURE_PV_SEND_IPI | \
     1 << KVM_FEATURE_POLL_CONTROL | 1 << KVM_FEATURE_PV_SCHED_YIELD |                           \
     1 << KVM_FEATURE_CLOCKSOURCE_STABLE_BIT)

enum model {
    NEHALEM,
    HASWELL,
    SKYLAKE,
    FUTURE_INTEL,
    JAGUAR,
    ROME,
    GENOA,
};

static const struct {
    enum cpu_level level;
    unsigned physical_bits;
    uint32_t own; /* set in each word of features, beyond the level's */
} models[] = {
    [NEHALEM] = {CPU_V2, 36},
    [HASWELL] = {CPU_V3, 39},
    [SKYLAKE] = {CPU_V4, 46, 1 << 14},
    [FUTURE_INTEL] = {CPU_V4, 52, UINT32_MAX},
    [JAGUAR] = {CPU_V2, 40},
    [ROME] = {CPU_V3, 48, 1 << 6},
    [GENOA] = {CPU_V4, 52, 1 << 6 | 1 << 8},
};

static void add(struct cpuid *cpuid, uint32_t function, uint32_t index, uint32_t eax, uint32_t ebx,
                uint32_t ecx, uint32_t edx)
{
    cpuid->leaves[cpuid->count++] =
        (struct kvm_cpuid_entry2){function, index, 0, eax, ebx, ecx, edx};
}

/* Intel leaves a gap for MPX before the parts of AVX-512. */
static void add_xsave(struct cpuid *cpuid, enum cpu_level level, bool intel, uint32_t own)
{
    uint32_t opmask = intel ? 1088 : 832;

    if (level < CPU_V3)
        return;
    add(cpuid, 0xd, 0, level == CPU_V4 ? 0x2e7 : 7, 2696, 2696, 0);
    add(cpuid, 0xd, 1, bit_XSAVEOPT | own, own, own, own);
    add(cpuid, 0xd, 2, 256, 576, 0, 0);
    if (level < CPU_V4)
        return;
    add(cpuid, 0xd, 5, 64, opmask, 0, 0);
    add(cpuid, 0xd, 6, 512, opmask + 64, 0, 0);
    add(cpuid, 0xd, 7, 1024, opmask + 576, 0, 0);
    add(cpuid, 0xd, 9, 8, opmask + 1600, 0, 0);
}

static struct cpuid host(enum model model)
{
    enum cpu_level level = models[model].level;
    bool intel = model < JAGUAR, v3 = level >= CPU_V3;
    uint32_t own = models[model].own, more = level == CPU_V4 ? V4_EBX : v3 ? V3_EBX : 0;
    struct cpuid cpuid = {0};

    add(&cpuid, 0, 0, v3 ? 0x24 : 0xb, intel ? signature_INTEL_ebx : signature_AMD_ebx, 0, 0);
    add(&cpuid, 1, 0, 0x600 + model, 0x800, (v3 ? V3_ECX : V2_ECX) | (v3 && intel ? PCID : 0) | own,
        V2_EDX | own);
    add(&cpuid, 4, 0, 0x121, 0x1c0003f, 0x3f, 0);
    add(&cpuid, 7, 0, 2, more | (v3 && intel ? INVPCID : 0) | own, own, own);
    add(&cpuid, 7, 1, own, own, own, own);
    add(&cpuid, 7, 2, own, own, own, own);
    add_xsave(&cpuid, level, intel, own);
    add(&cpuid, 0x24, 0, own, own, own, own);
    add(&cpuid, KVM_CPUID_FEATURES, 0, PARAVIRTUAL | own, 0, 0, own);
    add(&cpuid, 0x80000000, 0, 0x80000022, 0, 0, 0);
    add(&cpuid, 0x80000001, 0, 0, 0, bit_LAHF_LM | (v3 ? bit_LZCNT : 0) | own,
        SYSCALL_NX_LM | (v3 ? RDTSCP : 0) | own);
    add(&cpuid, 0x80000007, 0, 0, 0, 0, own);
    add(&cpuid, 0x80000008, 0, 57 << 8 | models[model].physical_bits, own, 0, 0);
    add(&cpuid, 0x80000021, 0, own, 0, own, 0);
    return cpuid;
}

static struct cpuid guest(enum model model, enum cpu_level level)
{
    struct cpuid cpuid = host(model);

    assert_ok(baseline_apply(&cpuid, level, 512 * MIB, &err));
    return cpuid;
}

static const struct {
    enum model newer, older;
    enum cpu_level level;
} pairs[] = {
    {HASWELL, NEHALEM, CPU_V2},      {FUTURE_INTEL, NEHALEM, CPU_V2}, {SKYLAKE, HASWELL, CPU_V3},
    {FUTURE_INTEL, HASWELL, CPU_V3}, {FUTURE_INTEL, SKYLAKE, CPU_V4}, {GENOA, JAGUAR, CPU_V2},
    {GENOA, ROME, CPU_V3},
};

TEST_EACH(only_with_a_baseline_does_a_guest_move_both_ways, pairs)
{
    const struct cpuid newer = host(pairs[row].newer), older = host(pairs[row].older);
    const struct cpuid down = guest(pairs[row].newer, pairs[row].level);
    const struct cpuid up = guest(pairs[row].older, pairs[row].level);
    const struct cpuid plain = guest(pairs[row].newer, CPU_HOST);

    assert_ok(cpuid_check_fit(&down, &older, &err));
    assert_ok(cpuid_check_fit(&up, &newer, &err));
    assert_fails(cpuid_check_fit(&plain, &older, &err), EBADMSG, "which this host lacks");
}

TEST(a_baseline_does_not_cross_makers)
{
    const struct cpuid intel = guest(NEHALEM, CPU_V2), amd = host(GENOA);

    assert_fails(cpuid_check_fit(&intel, &amd, &err), EBADMSG, "another maker");
}

static const struct {
    enum cpu_level level;
    uint32_t ecx, more_ebx, amd_ecx, amd_edx, parts, xsave_size;
} levels[] = {
    {CPU_V2, V2_ECX, 0, bit_LAHF_LM, SYSCALL_NX_LM},
    {CPU_V3, V3_ECX | PCID, V3_EBX | INVPCID, bit_LAHF_LM | bit_LZCNT, SYSCALL_NX_LM | RDTSCP, 7,
     832},
    {CPU_V4, V3_ECX | PCID, V4_EBX | INVPCID, bit_LAHF_LM | bit_LZCNT, SYSCALL_NX_LM | RDTSCP, 0xe7,
     2688},
};

TEST_EACH(a_host_that_has_every_bit_shows_the_level_and_nothing_else, levels)
{
    const struct cpuid shown = guest(FUTURE_INTEL, levels[row].level);
    uint32_t size = levels[row].xsave_size;
    struct cpuid wanted = {0};

    add(&wanted, 0, 0, 0xd, signature_INTEL_ebx, 0, 0);
    add(&wanted, 1, 0, 0x600 + FUTURE_INTEL, 0x800, levels[row].ecx, V2_EDX);
    add(&wanted, 4, 0, 0x121, 0x1c0003f, 0x3f, 0);
    add(&wanted, 7, 0, 0, levels[row].more_ebx, 0, 0);
    add(&wanted, 0xd, 0, levels[row].parts, size, size, 0);
    add(&wanted, 0xd, 1, size ? bit_XSAVEOPT : 0, 0, 0, 0);
    add(&wanted, KVM_CPUID_FEATURES, 0, PARAVIRTUAL, 0, 0, 0);
    add(&wanted, 0x80000000, 0, 0x80000008, 0, 0, 0);
    add(&wanted, 0x80000001, 0, 0, 0, levels[row].amd_ecx, levels[row].amd_edx);
    add(&wanted, 0x80000008, 0, 48 << 8 | 36, 0, 0, 0);

    const struct cpuid all = host(FUTURE_INTEL);
    for (const struct kvm_cpuid_entry2 *leaf = all.leaves; leaf < all.leaves + all.count; leaf++) {
        bool is_part =
            leaf->function == 0xd && leaf->index > 1 && levels[row].parts >> leaf->index & 1;
        struct kvm_cpuid_entry2 got = cpuid_find(&shown, leaf->function, leaf->index);
        struct kvm_cpuid_entry2 want =
            is_part ? *leaf : cpuid_find(&wanted, leaf->function, leaf->index);

        ck_assert_msg(memcmp(&got.eax, &want.eax, 4 * sizeof got.eax) == 0, "%#x.%u is %x %x %x %x",
                      leaf->function, leaf->index, got.eax, got.ebx, got.ecx, got.edx);
    }
}

TEST(the_xsave_area_is_as_long_as_the_makers_layout_needs)
{
    const struct cpuid amd = guest(GENOA, CPU_V4);

    ck_assert_uint_eq(cpuid_find(&amd, 0xd, 0).ecx, 2432);
}

TEST(another_layout_of_a_part_that_the_guest_saw_does_not_fit)
{
    const struct cpuid v3 = guest(SKYLAKE, CPU_V3), v4 = guest(SKYLAKE, CPU_V4);
    struct cpuid other = host(SKYLAKE);

    cpuid_edit(&other, 0xd, 5)->ebx = 832;
    assert_ok(cpuid_check_fit(&v3, &other, &err));
    assert_fails(cpuid_check_fit(&v4, &other, &err), EBADMSG,
                 "part 5 of the XSAVE area at offset 1088, and this host at 832");
}

static const struct {
    enum model model;
    enum cpu_level level;
    const char *message;
} too_old[] = {
    {NEHALEM, CPU_V3, "x86-64-v3: it needs CPU feature avx, which this host lacks"},
    {JAGUAR, CPU_V4, "x86-64-v4: it needs CPU feature avx,"},
    {ROME, CPU_V4, "x86-64-v4: it needs CPU feature avx512f,"},
};

TEST_EACH(a_host_below_the_level_names_what_it_lacks, too_old)
{
    struct cpuid cpuid = host(too_old[row].model);

    assert_fails(baseline_apply(&cpuid, too_old[row].level, MIB, &err), ENOTSUP,
                 too_old[row].message);
    assert_contains(err.hint, "lower");
}

/* A row whose `bits` is 0 expects that memory size to be refused. */
static const struct {
    uint64_t gib;
    unsigned bits;
} memories[] = {{1, 36}, {31, 36}, {32, 37}, {255, 39}, {256, 0}};

TEST_EACH(addresses_are_only_as_wide_as_the_memory_needs, memories)
{
    const struct cpuid narrow = host(NEHALEM);
    struct cpuid cpuid = host(HASWELL);
    int result = baseline_apply(&cpuid, CPU_V2, memories[row].gib * GIB, &err);

    if (memories[row].bits == 0) {
        assert_fails(result, ENOTSUP, "needs 40 bits of physical address, and this host has 39");
        return;
    }
    ck_assert_uint_eq(cpuid_physical_bits(&cpuid), memories[row].bits);
    if (memories[row].bits > 36)
        assert_fails(cpuid_check_fit(&cpuid, &narrow, &err), EBADMSG, "and this host has 36");
}
