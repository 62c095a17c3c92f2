#include "vmm/x86/cpuid.h"

#include <cpuid.h>

#include "tests/unit/processors.h"
#include "tests/unit/test.h"
#include "vmm/x86/msr.h"

#define CACHE(level) ((level) << 5 | 3)

static const struct cpuid sample = {
    .count = 15,
    .leaves = {{.function = 0, .eax = 0x1f, .ebx = signature_INTEL_ebx},
               {.function = 1, .ebx = 0xffff0800},
               {.function = 4, .index = 0, .eax = 0xffffc000 | CACHE(2)},
               {.function = 4, .index = 1, .eax = CACHE(3)},
               {.function = 4, .index = 2},
               {.function = 7, .index = 1},
               {.function = 7, .index = 0},
               {.function = 7, .index = 2},
               {.function = 0xb},
               {.function = 0xd, .index = 1},
               {.function = 0x80000001},
               {.function = 0x80000007},
               {.function = 0x80000008, .ecx = 0xf0ff},
               {.function = 0x8000001e},
               {.function = 0x80000021}},
};

static struct kvm_cpuid_entry2 *leaf(struct cpuid *cpuid, uint32_t function, uint32_t index)
{
    for (uint32_t i = 0; i < cpuid->count; i++) {
        if (cpuid->leaves[i].function == function && cpuid->leaves[i].index == index)
            return &cpuid->leaves[i];
    }
    ck_abort_msg("there is no leaf %#x.%u", function, index);
    abort();
}

/* The bits are the compiler's, so they check the table of names. */
static const struct {
    struct kvm_cpuid_entry2 leaf;
    const char *message;
} features[] = {
    {{.function = 1, .ecx = bit_SSE3}, "feature sse3,"},
    {{.function = 1, .ecx = bit_AVX}, "feature avx,"},
    {{.function = 1, .ecx = bit_RDRND}, "feature rdrand,"},
    {{.function = 7, .ebx = bit_AVX512F}, "feature avx512f,"},
    {{.function = 7, .ebx = bit_AVX512VL}, "feature avx512vl,"},
    {{.function = 7, .ecx = bit_RDPID}, "feature rdpid,"},
    {{.function = 7, .edx = bit_SERIALIZE}, "feature serialize,"},
    {{.function = 7, .index = 1, .eax = bit_AVX512BF16}, "feature avx512_bf16,"},
    {{.function = 7, .index = 1, .edx = 1 << 4}, "feature avx_vnni_int8,"},
    {{.function = 0xd, .index = 1, .eax = bit_XSAVES}, "feature xsaves,"},
    {{.function = 0x80000001, .ecx = bit_PRFCHW}, "feature 3dnowprefetch,"},
    {{.function = 7, .edx = 1 << 29}, "feature arch_capabilities,"},
    {{.function = 7, .index = 2, .edx = 1 << 4}, "feature bhi_ctrl,"},
    {{.function = 0x80000007, .edx = 1 << 8}, "feature invtsc,"},
    {{.function = 0x80000008, .ebx = 1 << 24}, "feature amd_ssbd,"},
    {{.function = 0x80000021, .eax = 1 << 8}, "feature autoibrs,"},
    {{.function = 0x80000021, .ecx = 1 << 2}, "feature tsa_l1_no,"},
    {{.function = 1, .ecx = 1 << 3}, "CPUID 0x1.0, ECX bit 3,"},
    {{.function = 7, .edx = 1 << 24}, "CPUID 0x7.0, EDX bit 24,"},
};

TEST_EACH(a_host_may_have_more_features_than_the_guest_saw_but_not_fewer, features)
{
    struct cpuid richer = sample;

    *leaf(&richer, features[row].leaf.function, features[row].leaf.index) = features[row].leaf;
    leaf(&richer, 1, 0)->eax++; /* another model */
    assert_ok(cpuid_check_fit(&sample, &richer, &err));
    assert_fails(cpuid_check_fit(&richer, &sample, &err), EBADMSG, features[row].message);
    assert_contains(err.hint, "same CPU model");
}

static const struct kvm_cpuid_entry2 hidden[] = {
    {.function = 1, .ecx = 1 << 5},              /* VMX */
    {.function = 0x80000001, .ecx = 1 << 2},     /* SVM */
    {.function = 0xa, .eax = UINT32_MAX},        /* Intel's counters */
    {.function = 0x80000001, .ecx = 1 << 23},    /* AMD's */
    {.function = 0x80000022, .eax = UINT32_MAX}, /* and their second version */
    {.function = 7, .ecx = bit_SHSTK},
    {.function = 7, .edx = 1 << 22 | 3 << 24}, /* AMX */
    {.function = 7, .index = 1, .eax = 1 << 21, .edx = 1 << 8},
    {.function = 0xd, .eax = 3 << 17},
};

TEST_EACH(a_guest_is_not_shown_what_a_snapshot_cannot_carry, hidden)
{
    struct cpuid cpuid = {.count = 1, .leaves = {hidden[row]}};

    cpuid_choose_features(&cpuid, true);
    ck_assert_uint_eq(cpuid.leaves[0].eax & hidden[row].eax, 0);
    ck_assert_uint_eq(cpuid.leaves[0].ecx & hidden[row].ecx, 0);
    ck_assert_uint_eq(cpuid.leaves[0].edx & hidden[row].edx, 0);
}

TEST(a_guest_keeps_avx_512_on_a_host_that_offers_half_of_amx)
{
    struct cpuid cpuid = {.count = 1, .leaves = {{.function = 0xd, .eax = 0x202e7}}};

    cpuid_choose_features(&cpuid, true);
    ck_assert_uint_eq(cpuid.leaves[0].eax, 0x2e7);
}

TEST(another_makers_cpu_does_not_fit)
{
    struct cpuid other = sample;

    leaf(&other, 0, 0)->ebx = signature_AMD_ebx;
    assert_fails(cpuid_check_fit(&other, &sample, &err), EBADMSG, "another maker");
}

static const struct {
    unsigned count, id_bits;
} sizes[] = {{1, 0}, {2, 1}, {3, 2}, {4, 2}, {17, 5}, {32, 5}};

TEST_EACH(every_leaf_tells_of_the_same_cores_in_one_socket, sizes)
{
    unsigned count = sizes[row].count, last = count - 1;
    struct cpuid cpuid = sample;

    cpuid_set_topology(&cpuid, last, count, 1);
    ck_assert_uint_eq(leaf(&cpuid, 1, 0)->ebx, last << 24 | count << 16 | 0x800);
    ck_assert_uint_eq(leaf(&cpuid, 0x80000008, 0)->ecx, sizes[row].id_bits << 12 | last);
    ck_assert_uint_eq(leaf(&cpuid, 0x8000001e, 0)->eax, last);
    for (uint32_t function = 0xb; function <= 0x1f; function += 0x1f - 0xb) {
        const struct kvm_cpuid_entry2 *threads = leaf(&cpuid, function, 0);
        const struct kvm_cpuid_entry2 *cores = leaf(&cpuid, function, 1);

        ck_assert(threads->eax == 0 && threads->ebx == 1 && threads->edx == last);
        ck_assert(cores->eax == sizes[row].id_bits && cores->ebx == count && cores->edx == last);
        ck_assert_uint_eq(leaf(&cpuid, function, 2)->ecx >> 8, 0);
    }
    assert_ok(cpuid_check_fit(&cpuid, &sample, &err));
}

TEST(cores_share_only_the_last_cache_and_the_list_still_ends)
{
    struct cpuid cpuid = sample;

    cpuid_set_topology(&cpuid, 0, 4, 1);
    ck_assert_uint_eq(leaf(&cpuid, 4, 0)->eax, 3 << 26 | CACHE(2));
    ck_assert_uint_eq(leaf(&cpuid, 4, 1)->eax, 3 << 26 | 3 << 14 | CACHE(3));
    ck_assert_uint_eq(leaf(&cpuid, 4, 2)->eax, 0);
}

TEST(with_smt_each_two_share_a_core)
{
    struct cpuid cpuid = sample;

    cpuid_set_topology(&cpuid, 3, 4, 2);
    ck_assert(leaf(&cpuid, 0xb, 0)->eax == 1 && leaf(&cpuid, 0xb, 0)->ebx == 2);
    ck_assert_uint_eq(leaf(&cpuid, 4, 0)->eax, 1 << 26 | 1 << 14 | CACHE(2));
    ck_assert_uint_eq(leaf(&cpuid, 0x8000001e, 0)->ebx, 1 << 8 | 1);
}

TEST(a_full_table_does_not_overflow)
{
    struct cpuid cpuid = sample;

    cpuid.count = CPUID_LEAVES_MAX;
    cpuid_set_topology(&cpuid, 0, 2, 1);
    ck_assert_uint_eq(cpuid.count, CPUID_LEAVES_MAX);
}

enum kernel {
    LINUX_6_1,
    LINUX_6_18
};

static void put_leaves(struct cpuid *cpuid, const struct kvm_cpuid_entry2 *leaves, size_t count)
{
    for (const struct kvm_cpuid_entry2 *one = leaves; one < leaves + count; one++) {
        if (one->function || one->eax)
            *(cpuid_edit(cpuid, one->function, one->index) ?: &cpuid->leaves[cpuid->count++]) =
                *one;
    }
}

/* All that the host offers. A snapshot may also hold a guest that was shown all of it. */
static struct cpuid host_of(int number, enum kernel kernel)
{
    const struct processor *processor = &processors[number];
    struct cpuid cpuid = {0};

    put_leaves(&cpuid, processor->on_6_1, ARRAY_LEN(processor->on_6_1));
    if (kernel == LINUX_6_18)
        put_leaves(&cpuid, processor->changed_on_6_18, ARRAY_LEN(processor->changed_on_6_18));
    cpuid_choose_features(&cpuid, true);
    return cpuid;
}

static struct cpuid booted_on(struct cpuid host)
{
    cpuid_hide_at_boot(&host);
    return host;
}

TEST_EACH(a_guest_that_saw_all_of_linux_6_1_fits_6_18, processors)
{
    struct cpuid guest = host_of(row, LINUX_6_1), host = host_of(row, LINUX_6_18);

    assert_ok(cpuid_check_fit(&guest, &host, &err));
}

TEST_EACH(a_new_guest_moves_both_ways_between_kernels, processors)
{
    struct cpuid older = host_of(row, LINUX_6_1), newer = host_of(row, LINUX_6_18);
    struct cpuid up = booted_on(older), down = booted_on(newer);

    assert_ok(cpuid_check_fit(&up, &newer, &err));
    assert_ok(cpuid_check_fit(&down, &older, &err));
    /* With these, the guest could set bits in the XSS register that Linux 6.1 refuses. */
    ck_assert_uint_eq(cpuid_find(&down, 0xd, 1).ecx, 0);
}

/* Each is an MSR or a control bit that faults under Linux 6.1. */
static const char *const first_unusable[] = {
    [MILAN] = "feature sbpb,",
    [GENOA] = "feature flush_l1d,",
    [CASCADE_LAKE] = "feature flush_l1d,",
    [ICE_LAKE] = "feature flush_l1d,",
    [SAPPHIRE_RAPIDS] = "feature ibt,",
    [GRANITE_RAPIDS] = "feature ibt,",
};

TEST_EACH(a_guest_that_saw_all_of_linux_6_18_is_refused_only_for_what_would_fault, processors)
{
    struct cpuid guest = host_of(row, LINUX_6_18), host = host_of(row, LINUX_6_1);
    struct kvm_cpuid_entry2 *amd = cpuid_edit(&guest, 0x80000021, 0);

    assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, first_unusable[row]);
    leaf(&guest, 7, 0)->edx &= ~(BIT(20) | BIT(28));
    if (row == GENOA)
        assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, "feature autoibrs,");
    if (amd)
        amd->eax &= ~(BIT(8) | BIT(27) | BIT(28));
    assert_ok(cpuid_check_fit(&guest, &host, &err));
}

TEST_EACH(a_new_guest_keeps_the_mitigations_of_linux_6_1, processors)
{
    struct cpuid host = host_of(row, LINUX_6_1), guest = booted_on(host_of(row, LINUX_6_18));
    /* On AMD, IBRS and IBPB are in the second of these. */
    uint32_t repeated = row == MILAN || row == GENOA ? BIT(26) : 0;

    ck_assert_uint_eq(leaf(&host, 7, 0)->edx & ~leaf(&guest, 7, 0)->edx, repeated);
    ck_assert_uint_eq(leaf(&host, 0x80000008, 0)->ebx & ~leaf(&guest, 0x80000008, 0)->ebx, 0);
    ck_assert_uint_eq(cpuid_find(&host, 7, 2).edx, cpuid_find(&guest, 7, 2).edx);
    ck_assert_uint_eq(cpuid_find(&host, 0x80000021, 0).eax & ~cpuid_find(&guest, 0x80000021, 0).eax,
                      0);
}

static const uint32_t amd_ibpb_and_ibrs[] = {BIT(12), BIT(14)};

TEST_EACH(spec_ctrl_stands_only_for_both_ibpb_and_ibrs, amd_ibpb_and_ibrs)
{
    struct cpuid older = host_of(MILAN, LINUX_6_1), newer = host_of(MILAN, LINUX_6_18);

    leaf(&older, 0x80000008, 0)->ebx &= ~amd_ibpb_and_ibrs[row];
    leaf(&newer, 0x80000008, 0)->ebx &= ~amd_ibpb_and_ibrs[row];

    struct cpuid guest = booted_on(older);
    assert_fails(cpuid_check_fit(&guest, &newer, &err), EBADMSG, "feature spec_ctrl,");
}

TEST(either_makers_bits_for_the_controls_of_speculation_will_do)
{
    struct cpuid guest = host_of(ICE_LAKE, LINUX_6_1), intel = guest, amd = guest;

    leaf(&intel, 0x80000008, 0)->ebx &= ~(BIT(12) | BIT(14) | BIT(15) | BIT(24));
    leaf(&amd, 7, 0)->edx &= ~(BIT(26) | BIT(27) | BIT(31));
    assert_ok(cpuid_check_fit(&guest, &intel, &err));
    assert_ok(cpuid_check_fit(&guest, &amd, &err));
    leaf(&intel, 7, 0)->edx &= ~BIT(31);
    assert_fails(cpuid_check_fit(&guest, &intel, &err), EBADMSG, "feature spec_ctrl_ssbd,");
}

TEST(a_claim_about_the_processor_holds_only_on_the_same_model)
{
    struct cpuid host = host_of(GENOA, LINUX_6_1), guest = host;

    leaf(&guest, 0x80000008, 0)->ebx |= BIT(30);
    assert_ok(cpuid_check_fit(&guest, &host, &err));
    leaf(&host, 1, 0)->eax++;
    assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, "feature amd_ibpb_ret,");
}

TEST(only_a_family_that_has_tsa_loses_the_claim_to_be_free_of_it)
{
    struct cpuid host = host_of(MILAN, LINUX_6_18), guest = booted_on(host);

    ck_assert_uint_eq(leaf(&guest, 0x80000021, 0)->ecx, 0);
    leaf(&host, 1, 0)->eax = 0x830f10; /* Rome */
    guest = booted_on(host);
    ck_assert_uint_eq(leaf(&guest, 0x80000021, 0)->ecx, 6);
}

TEST(the_second_version_of_avx10_is_more_than_avx_512)
{
    struct cpuid guest = booted_on(host_of(GRANITE_RAPIDS, LINUX_6_18));
    struct cpuid host = host_of(GRANITE_RAPIDS, LINUX_6_1);

    leaf(&guest, 0x24, 0)->ebx++;
    assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, "feature avx10,");
}

static const struct {
    int from, to;
} downgrades[] = {{GENOA, MILAN}, {ICE_LAKE, CASCADE_LAKE}, {SAPPHIRE_RAPIDS, ICE_LAKE}};

TEST_EACH(a_new_guest_is_still_refused_by_an_older_processor, downgrades)
{
    struct cpuid guest = booted_on(host_of(downgrades[row].from, LINUX_6_18));
    struct cpuid host = host_of(downgrades[row].to, LINUX_6_18);

    assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, "which this host lacks");
}

/* Stands in for a KVM that takes no MSR at all, and says so with a count of zero. */
int ioctl(int fd, unsigned long request, ...)
{
    (void)fd;
    ck_assert(request == KVM_SET_MSRS || request == KVM_GET_MSRS);
    return 0;
}

TEST(an_msr_that_the_host_lacks_matters_only_if_the_guest_depends_on_its_value)
{
    const struct kvm_msr_entry unused[] = {{0x122}, {0x6a0}, {0xda0}};
    const struct kvm_msr_entry last_branch[] = {{0x1db, .data = 1}, {0x1de, .data = 1}};
    const struct kvm_msr_entry used[] = {{0x1db, .data = 1}, {0x6a2, .data = 4}};

    assert_ok(msrs_write(-1, unused, ARRAY_LEN(unused), &err));
    assert_ok(msrs_write(-1, last_branch, ARRAY_LEN(last_branch), &err));
    assert_fails(msrs_write(-1, used, ARRAY_LEN(used), &err), EBADMSG, "0x4 for MSR 0x6a2");
}

TEST(an_empty_brand_and_first_cache_are_filled_from_the_processor)
{
    struct cpuid old = {4, .leaves = {{.function = LEAF_BRAND},
                                      {.function = LEAF_BRAND + 1},
                                      {.function = LEAF_BRAND + 2},
                                      {.function = LEAF_AMD_FIRST_CACHE}}};
    struct cpuid told = {1, .leaves = {{.function = LEAF_AMD_FIRST_CACHE, .edx = 1}}};

    cpuid_fill_description(&old);
    ck_assert_uint_ne(old.leaves[0].eax, 0);
    for (uint32_t i = 0; i < old.count; i++) {
        unsigned own[4];

        __cpuid(old.leaves[i].function, own[0], own[1], own[2], own[3]);
        ck_assert(old.leaves[i].eax == own[0] && old.leaves[i].ebx == own[1] &&
                  old.leaves[i].ecx == own[2] && old.leaves[i].edx == own[3]);
    }
    cpuid_fill_description(&told);
    ck_assert(told.leaves[0].edx == 1 && told.leaves[0].ecx == 0);
}
