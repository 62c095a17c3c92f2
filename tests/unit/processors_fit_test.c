/* Which real hosts take a guest that was shown the whole of another one's processor. */
#include "tests/unit/processors.h"
#include "tests/unit/test.h"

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
    cpuid_edit(&guest, 7, 0)->edx &= ~(BIT(20) | BIT(28));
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
    uint32_t repeated = is_amd(row) ? BIT(26) : 0;

    ck_assert_uint_eq(cpuid_edit(&host, 7, 0)->edx & ~cpuid_edit(&guest, 7, 0)->edx, repeated);
    ck_assert_uint_eq(
        cpuid_edit(&host, 0x80000008, 0)->ebx & ~cpuid_edit(&guest, 0x80000008, 0)->ebx, 0);
    ck_assert_uint_eq(cpuid_find(&host, 7, 2).edx, cpuid_find(&guest, 7, 2).edx);
    ck_assert_uint_eq(cpuid_find(&host, 0x80000021, 0).eax & ~cpuid_find(&guest, 0x80000021, 0).eax,
                      0);
}

static const uint32_t amd_ibpb_and_ibrs[] = {BIT(12), BIT(14)};

TEST_EACH(spec_ctrl_stands_only_for_both_ibpb_and_ibrs, amd_ibpb_and_ibrs)
{
    struct cpuid older = host_of(MILAN, LINUX_6_1), newer = host_of(MILAN, LINUX_6_18);

    cpuid_edit(&older, 0x80000008, 0)->ebx &= ~amd_ibpb_and_ibrs[row];
    cpuid_edit(&newer, 0x80000008, 0)->ebx &= ~amd_ibpb_and_ibrs[row];

    struct cpuid guest = booted_on(older);
    assert_fails(cpuid_check_fit(&guest, &newer, &err), EBADMSG, "feature spec_ctrl,");
}

TEST(either_makers_bits_for_the_controls_of_speculation_will_do)
{
    struct cpuid guest = host_of(ICE_LAKE, LINUX_6_1), intel = guest, amd = guest;

    cpuid_edit(&intel, 0x80000008, 0)->ebx &= ~(BIT(12) | BIT(14) | BIT(15) | BIT(24));
    cpuid_edit(&amd, 7, 0)->edx &= ~(BIT(26) | BIT(27) | BIT(31));
    assert_ok(cpuid_check_fit(&guest, &intel, &err));
    assert_ok(cpuid_check_fit(&guest, &amd, &err));
    cpuid_edit(&intel, 7, 0)->edx &= ~BIT(31);
    assert_fails(cpuid_check_fit(&guest, &intel, &err), EBADMSG, "feature spec_ctrl_ssbd,");
}

TEST(a_claim_about_the_processor_holds_only_on_the_same_model)
{
    struct cpuid host = host_of(GENOA, LINUX_6_1), guest = host;

    cpuid_edit(&guest, 0x80000008, 0)->ebx |= BIT(30);
    assert_ok(cpuid_check_fit(&guest, &host, &err));
    cpuid_edit(&host, 1, 0)->eax++;
    assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, "feature amd_ibpb_ret,");
}

TEST(only_a_family_that_has_tsa_loses_the_claim_to_be_free_of_it)
{
    struct cpuid host = host_of(MILAN, LINUX_6_18), guest = booted_on(host);

    ck_assert_uint_eq(cpuid_edit(&guest, 0x80000021, 0)->ecx, 0);
    cpuid_edit(&host, 1, 0)->eax = 0x830f10; /* Rome */
    guest = booted_on(host);
    ck_assert_uint_eq(cpuid_edit(&guest, 0x80000021, 0)->ecx, 6);
}

TEST(the_second_version_of_avx10_is_more_than_avx_512)
{
    struct cpuid guest = booted_on(host_of(GRANITE_RAPIDS, LINUX_6_18));
    struct cpuid host = host_of(GRANITE_RAPIDS, LINUX_6_1);

    cpuid_edit(&guest, 0x24, 0)->ebx++;
    assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, "feature avx10,");
}

TEST(a_host_with_avx10_must_have_the_guests_version_of_it)
{
    struct cpuid first = host_of(GRANITE_RAPIDS, LINUX_6_18), second = first;

    cpuid_edit(&second, 0x24, 0)->ebx++;
    assert_ok(cpuid_check_fit(&first, &second, &err));
    assert_fails(cpuid_check_fit(&second, &first, &err), EBADMSG,
                 "version 2 of AVX10, and this host has version 1");
}

/* The reason for each move to an older processor of the same maker. */
static const char *const refusals[ARRAY_LEN(processors)][ARRAY_LEN(processors)] = {
    [GENOA][MILAN] = "feature erms,",
    [ICE_LAKE][CASCADE_LAKE] = "feature avx512ifma,",
    [SAPPHIRE_RAPIDS][CASCADE_LAKE] = "feature avx512ifma,",
    [SAPPHIRE_RAPIDS][ICE_LAKE] = "feature bus_lock_detect,",
    [GRANITE_RAPIDS][CASCADE_LAKE] = "feature avx512ifma,",
    [GRANITE_RAPIDS][ICE_LAKE] = "feature bus_lock_detect,",
    [GRANITE_RAPIDS][SAPPHIRE_RAPIDS] = "feature ddpd_u,",
};

TEST_ROWS(a_new_guest_fits_its_makers_later_processors_under_either_kernel_and_no_other, HOSTS)
{
    struct cpuid guest = booted_on(host_number(row));

    cpuid_set_topology(&guest, 1, 2, 1);
    for (int other = 0; other < HOSTS; other++) {
        struct cpuid host = host_number(other);
        int from = PROCESSOR_OF(row), to = PROCESSOR_OF(other);

        if (is_amd(from) != is_amd(to))
            assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, "another maker");
        else if (to < from)
            assert_fails(cpuid_check_fit(&guest, &host, &err), EBADMSG, refusals[from][to]);
        else
            assert_ok(cpuid_check_fit(&guest, &host, &err));
    }
}

TEST(a_stored_guest_that_saw_mpx_fits_only_a_host_that_has_it)
{
    struct cpuid guest = host_of(CASCADE_LAKE, LINUX_6_1), later = host_of(ICE_LAKE, LINUX_6_1);

    assert_ok(cpuid_check_fit(&guest, &guest, &err));
    assert_fails(cpuid_check_fit(&guest, &later, &err), EBADMSG, "feature mpx,");
}

/* Every register in which these processors promise a feature. EAX is 0, and EDX 3. */
static const struct {
    uint32_t leaf, subleaf, number;
} promises[] = {
    {1, 0, 2},          {1, 0, 3},          {7, 0, 1},          {7, 0, 2},
    {7, 0, 3},          {7, 1, 0},          {7, 1, 3},          {7, 2, 3},
    {0xd, 0, 0},        {0xd, 1, 0},        {0x40000001, 0, 0}, {0x80000001, 0, 2},
    {0x80000001, 0, 3}, {0x80000007, 0, 3}, {0x80000008, 0, 1}, {0x80000021, 0, 0},
    {0x80000021, 0, 2},
};

/* Flips one bit of promises[promise]. Returns whether it was set. */
static bool flip(struct cpuid *cpuid, size_t promise, int bit)
{
    struct kvm_cpuid_entry2 *leaf =
        cpuid_edit(cpuid, promises[promise].leaf, promises[promise].subleaf);

    if (!leaf)
        return false;

    uint32_t *words[] = {&leaf->eax, &leaf->ebx, &leaf->ecx, &leaf->edx};
    return !((*words[promises[promise].number] ^= BIT(bit)) & BIT(bit));
}

TEST_ROWS(a_refusal_has_a_name_for_every_feature_of_a_real_processor, HOSTS)
{
    const struct cpuid guest = host_number(row);
    unsigned refused = 0;

    for (size_t promise = 0; promise < ARRAY_LEN(promises); promise++) {
        for (int bit = 0; bit < 32; bit++) {
            struct cpuid host = guest;

            if (flip(&host, promise, bit) && cpuid_check_fit(&guest, &host, &err) < 0) {
                assert_contains(err.message, "it needs CPU feature ");
                refused++;
            }
        }
    }
    ck_assert_uint_gt(refused, 90);
}
