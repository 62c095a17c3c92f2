/* The baseline CPUs on real hosts. */
#include "tests/unit/processors.h"
#include "tests/unit/test.h"
#include "vmm/x86/baseline.h"

static const struct {
    enum cpu_level highest;
    unsigned physical_bits;
} limits[] = {
    [MILAN] = {CPU_V3, 48},    [GENOA] = {CPU_V4, 52},           [CASCADE_LAKE] = {CPU_V4, 46},
    [ICE_LAKE] = {CPU_V4, 46}, [SAPPHIRE_RAPIDS] = {CPU_V4, 46}, [GRANITE_RAPIDS] = {CPU_V4, 52},
};

static enum cpu_level highest_of(int host)
{
    return limits[PROCESSOR_OF(host)].highest;
}

/* The second of two vCPUs, made by the steps of a boot. */
static struct cpuid guest_of(int host, enum cpu_level level, uint64_t memory_size)
{
    struct cpuid cpuid = host_number(host);

    assert_ok(baseline_apply(&cpuid, level, memory_size, &err));
    cpuid_hide_at_boot(&cpuid);
    cpuid_set_topology(&cpuid, 1, 2, 1);
    return cpuid;
}

TEST_ROWS(every_host_reaches_v3_and_all_but_milan_v4, HOSTS)
{
    for (enum cpu_level level = CPU_V2; level <= CPU_V4; level++) {
        struct cpuid cpuid = host_number(row);
        int result = baseline_apply(&cpuid, level, GIB, &err);

        if (level <= highest_of(row))
            assert_ok(result);
        else
            assert_fails(result, ENOTSUP, "x86-64-v4: it needs CPU feature avx512f,");
    }
}

TEST_ROWS(a_guest_fits_every_host_of_its_maker_and_level_and_no_other, HOSTS)
{
    for (enum cpu_level level = CPU_V2; level <= highest_of(row); level++) {
        const struct cpuid guest = guest_of(row, level, GIB);

        for (int other = 0; other < HOSTS; other++) {
            const struct cpuid host = host_number(other);
            int result = cpuid_check_fit(&guest, &host, &err);

            if (is_amd(PROCESSOR_OF(row)) != is_amd(PROCESSOR_OF(other)))
                assert_fails(result, EBADMSG, "another maker");
            else if (level > highest_of(other))
                assert_fails(result, EBADMSG, "feature avx512f,");
            else
                assert_ok(result);
        }
    }
}

/* These leaves have the model and its caches, which a guest sees as its first host has them. */
static bool describes_model(uint32_t function)
{
    return function == 2 || function == 4 || function == 0x80000005 || function == 0x80000006;
}

TEST_ROWS(but_for_the_model_every_host_of_a_maker_shows_the_same_processor, HOSTS)
{
    int reference = (is_amd(PROCESSOR_OF(row)) ? GENOA : CASCADE_LAKE) * KERNELS;

    for (enum cpu_level level = CPU_V2; level <= highest_of(row); level++) {
        const struct cpuid guest = guest_of(row, level, GIB),
                           other = guest_of(reference, level, GIB);

        for (uint32_t i = 0; i < guest.count; i++) {
            struct kvm_cpuid_entry2 got = guest.leaves[i];
            struct kvm_cpuid_entry2 want = cpuid_find(&other, got.function, got.index);

            if (got.function == 1 || got.function == 0x80000001)
                want.eax = got.eax;
            ck_assert_msg(describes_model(got.function) ||
                              memcmp(&got.eax, &want.eax, 4 * sizeof got.eax) == 0,
                          "%#x.%u is %x %x %x %x", got.function, got.index, got.eax, got.ebx,
                          got.ecx, got.edx);
        }
    }
}

TEST_ROWS(a_guest_still_sees_its_caches_and_its_place, HOSTS)
{
    const struct cpuid host = host_number(row), guest = guest_of(row, CPU_V2, GIB);

    if (is_amd(PROCESSOR_OF(row)))
        ck_assert_uint_eq(cpuid_find(&guest, 0x80000006, 0).edx,
                          cpuid_find(&host, 0x80000006, 0).edx);
    else
        ck_assert_uint_eq(cpuid_find(&guest, 4, 3).ecx, cpuid_find(&host, 4, 3).ecx);
    ck_assert(cpuid_find(&guest, 0xb, 1).ebx == 2 && cpuid_find(&guest, 0xb, 1).edx == 1);
    ck_assert_uint_eq(cpuid_find(&guest, 0x1f, 1).ebx, 0);
}

/* Intel leaves a gap for MPX before the parts of AVX-512. */
static const struct {
    uint32_t parts, amd_size, intel_size;
} areas[] = {[CPU_V2] = {0}, [CPU_V3] = {7, 832, 832}, [CPU_V4] = {0xe7, 2432, 2688}};

TEST_ROWS(the_xsave_area_has_the_levels_parts_where_the_host_keeps_them, HOSTS)
{
    const struct cpuid host = host_number(row);

    for (enum cpu_level level = CPU_V2; level <= highest_of(row); level++) {
        const struct cpuid guest = guest_of(row, level, GIB);
        struct kvm_cpuid_entry2 whole = cpuid_find(&guest, 0xd, 0);

        ck_assert_uint_eq(whole.eax, areas[level].parts);
        ck_assert_uint_eq(whole.ecx, is_amd(PROCESSOR_OF(row)) ? areas[level].amd_size
                                                               : areas[level].intel_size);
        for (uint32_t part = 2; part < 32; part++) {
            struct kvm_cpuid_entry2 got = cpuid_find(&guest, 0xd, part), want = {0};

            if (whole.eax & BIT(part))
                want = cpuid_find(&host, 0xd, part);
            ck_assert(got.eax == want.eax && got.ebx == want.ebx && got.ecx == want.ecx);
        }
    }
}

/* The host may have 57 virtual bits, and Linux 6.18 adds a third width to this register.
 */
TEST_ROWS(addresses_are_as_wide_as_the_memory_needs_up_to_the_hosts_width, HOSTS)
{
    unsigned bits = limits[PROCESSOR_OF(row)].physical_bits;
    uint64_t half = UINT64_C(1) << (bits - 1);
    struct cpuid small = guest_of(row, CPU_V3, GIB), large = guest_of(row, CPU_V3, half / 2);
    struct cpuid host = host_number(row);

    ck_assert_uint_eq(cpuid_find(&small, 0x80000008, 0).eax, 48 << 8 | 36);
    ck_assert_uint_eq(cpuid_find(&large, 0x80000008, 0).eax, 48 << 8 | bits);
    assert_fails(baseline_apply(&host, CPU_V3, half, &err), ENOTSUP, "bits of physical address");
}
