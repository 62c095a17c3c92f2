#include "vmm/x86/cpuid.h"

#include <cpuid.h>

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

/* These bits come from the compiler's header, so they check our table of feature names. */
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
