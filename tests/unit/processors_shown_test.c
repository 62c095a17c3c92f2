/* What a new guest is shown on real hosts: its features, its XSAVE area, its cores and caches. */
#include <asm/kvm_para.h>
#include <cpuid.h>

#include "tests/unit/processors.h"
#include "tests/unit/test.h"

#define ALL UINT32_MAX
#define ASYNC_PAGE_FAULTS \
    (BIT(KVM_FEATURE_ASYNC_PF) | BIT(KVM_FEATURE_ASYNC_PF_VMEXIT) | BIT(KVM_FEATURE_ASYNC_PF_INT))

/* No guest may see these. */
static const struct measured hidden[] = {
    {1, .ecx = BIT(5)},                           /* VMX */
    {0x80000001, .ecx = BIT(2)},                  /* SVM */
    {1, .ecx = BIT(2) | BIT(15), .edx = BIT(21)}, /* Intel's counters and their debug store */
    {0xa, 0, ALL, ALL, ALL, ALL},
    {0x80000001, .ecx = BIT(23)}, /* AMD's counters */
    {0x80000022, 0, ALL, ALL, ALL, ALL},
    {7, .ecx = bit_SHSTK, .edx = BIT(20)}, /* CET */
    {0xd, 1, .ecx = BIT(11) | BIT(12)},
    {7, .edx = BIT(22) | BIT(24) | BIT(25)}, /* AMX */
    {7, 1, .eax = BIT(21), .edx = BIT(8)},
    {0xd, .eax = BIT(17) | BIT(18)},
    {0x1d, 0, ALL, ALL, ALL, ALL},
    {0x1d, 1, ALL, ALL, ALL, ALL},
    {0x1e, 0, ALL, ALL, ALL, ALL},
    {7, .ebx = BIT(14)}, /* MPX */
    {0xd, .eax = BIT(3) | BIT(4)},
    {7, .ecx = bit_WAITPKG},
    {KVM_CPUID_FEATURES, .eax = ASYNC_PAGE_FAULTS},
    {7, .edx = BIT(28)}, /* the controls and claims that only a newer kernel offers */
    {0x80000008, .ebx = BIT(19) | BIT(30)},
    {0x80000021, .eax = BIT(8) | BIT(27) | BIT(28)},
};

/* These two are hidden on Milan and Genoa: Intel's bit for IBRS and IBPB, and the claims on TSA. */
static const struct measured hidden_on_amd[] = {{7, .edx = BIT(26)}, {0x80000021, .ecx = 6}};

static void change(struct cpuid *cpuid, const struct measured *bits, size_t count, bool set)
{
    for (const struct measured *one = bits; one < bits + count; one++) {
        struct kvm_cpuid_entry2 *leaf = cpuid_edit(cpuid, one->leaf, one->subleaf);

        if (!leaf)
            continue;
        leaf->eax = set ? leaf->eax | one->eax : leaf->eax & ~one->eax;
        leaf->ebx = set ? leaf->ebx | one->ebx : leaf->ebx & ~one->ebx;
        leaf->ecx = set ? leaf->ecx | one->ecx : leaf->ecx & ~one->ecx;
        leaf->edx = set ? leaf->edx | one->edx : leaf->edx & ~one->edx;
    }
}

static void assert_has_leaf(const struct cpuid *cpuid, struct kvm_cpuid_entry2 want)
{
    struct kvm_cpuid_entry2 got = cpuid_find(cpuid, want.function, want.index);

    ck_assert_msg(memcmp(&got.eax, &want.eax, 4 * sizeof got.eax) == 0,
                  "%#x.%u is %x %x %x %x, not %x %x %x %x", want.function, want.index, got.eax,
                  got.ebx, got.ecx, got.edx, want.eax, want.ebx, want.ecx, want.edx);
}

/* The measured hosts had some of the hidden features turned off, so all are turned on first. KVM
 * leaves the TSC deadline to the VMM, and older ones the hypervisor's bit. */
TEST_ROWS(a_guest_loses_all_that_must_be_hidden_and_nothing_else, HOSTS)
{
    struct cpuid wanted = measured_on(PROCESSOR_OF(row), KERNEL_OF(row)), guest = wanted;

    change(&guest, hidden, ARRAY_LEN(hidden), true);
    cpuid_edit(&guest, 1, 0)->ecx &= ~(BIT(24) | BIT(31));
    cpuid_choose_features(&guest, true);
    cpuid_hide_at_boot(&guest);

    change(&wanted, hidden, ARRAY_LEN(hidden), false);
    if (is_amd(PROCESSOR_OF(row)))
        change(&wanted, hidden_on_amd, ARRAY_LEN(hidden_on_amd), false);
    cpuid_edit(&wanted, 1, 0)->edx |= BIT(28); /* leaf 1 counts the vCPUs */
    /* The next test has the sizes and the parts of the XSAVE area. */
    cpuid_edit(&wanted, 0xd, 0)->ebx = cpuid_find(&guest, 0xd, 0).ebx;
    cpuid_edit(&wanted, 0xd, 0)->ecx = cpuid_find(&guest, 0xd, 0).ecx;
    ck_assert_uint_eq(guest.count, wanted.count);
    for (uint32_t i = 0; i < wanted.count; i++) {
        if (wanted.leaves[i].function != 0xd || wanted.leaves[i].index < 2)
            assert_has_leaf(&guest, wanted.leaves[i]);
    }
}

TEST_ROWS(the_xsave_area_has_the_parts_that_the_guest_may_use_and_no_others, HOSTS)
{
    const struct cpuid host = host_number(row), guest = booted_on(host);
    uint32_t parts = PROCESSOR_OF(row) == MILAN ? 0x207 : 0x2e7;

    ck_assert_uint_eq(cpuid_find(&guest, 0xd, 0).eax, parts);
    ck_assert_uint_eq(cpuid_find(&guest, 0xd, 0).ecx, is_amd(PROCESSOR_OF(row)) ? 2440 : 2696);
    for (uint32_t part = 2; part < 32; part++)
        assert_has_leaf(&guest, parts & BIT(part) ? cpuid_find(&host, 0xd, part)
                                                  : (struct kvm_cpuid_entry2){0xd, part});
}

/* SMT needs an even number of vCPUs. */
static const struct shape {
    unsigned count, threads, id_bits;
} shapes[] = {{1, 1, 0}, {2, 1, 1}, {3, 1, 2}, {32, 1, 5}, {2, 2, 1}, {6, 2, 3}, {32, 2, 5}};

static void assert_levels(const struct cpuid *guest, uint32_t function, unsigned index,
                          struct shape shape)
{
    const struct kvm_cpuid_entry2 levels[] = {
        {function, 0, 0, shape.threads == 2, shape.threads, 0x100, index},
        {function, 1, 0, shape.id_bits, shape.count, 0x201, index},
        {function, 2, 0, 0, 0, 2, index},
    };

    for (uint32_t level = 0; level < ARRAY_LEN(levels); level++) {
        assert_has_leaf(guest, levels[level]);
        ck_assert_uint_eq(cpuid_find(guest, function, level).flags,
                          KVM_CPUID_FLAG_SIGNIFCANT_INDEX);
    }
}

static void assert_place(const struct cpuid *guest, int processor, unsigned index,
                         struct shape shape)
{
    ck_assert_uint_eq(cpuid_find(guest, 1, 0).ebx, index << 24 | shape.count << 16 | 0x800);
    assert_levels(guest, 0xb, index, shape);
    if (processor >= SAPPHIRE_RAPIDS)
        assert_levels(guest, 0x1f, index, shape);
    else
        assert_has_leaf(guest, (struct kvm_cpuid_entry2){0x1f});
    if (!is_amd(processor))
        return;
    ck_assert_uint_eq(cpuid_find(guest, 0x80000008, 0).ecx,
                      shape.id_bits << 12 | (shape.count - 1));
    assert_has_leaf(
        guest, (struct kvm_cpuid_entry2){0x8000001e, .eax = index,
                                         .ebx = (shape.threads - 1) << 8 | index / shape.threads});
}

TEST_ROWS(every_leaf_gives_a_vcpu_the_same_place_in_one_socket, HOSTS)
{
    for (const struct shape *shape = shapes; shape < shapes + ARRAY_LEN(shapes); shape++) {
        for (unsigned index = 0; index < shape->count; index++) {
            struct cpuid guest = booted_on(host_number(row));

            cpuid_set_topology(&guest, index, shape->count, shape->threads);
            assert_place(&guest, PROCESSOR_OF(row), index, *shape);
        }
    }
}

/* Each of these processors lists two L1 caches, an L2 and an L3. */
TEST_ROWS(caches_keep_their_sizes_and_only_the_last_is_shared_between_cores, HOSTS)
{
    const struct cpuid host = host_number(row);
    uint32_t function = is_amd(PROCESSOR_OF(row)) ? 0x8000001d : 4;

    for (const struct shape *shape = shapes; shape < shapes + ARRAY_LEN(shapes); shape++) {
        struct cpuid guest = booted_on(host);

        cpuid_set_topology(&guest, 0, shape->count, shape->threads);
        for (uint32_t cache = 0; cache < 4; cache++) {
            struct kvm_cpuid_entry2 want = cpuid_find(&host, function, cache);

            want.eax |= ((cache == 3 ? shape->count : shape->threads) - 1) << 14;
            if (function == 4)
                want.eax |= (shape->count / shape->threads - 1) << 26;
            assert_has_leaf(&guest, want);
        }
        assert_has_leaf(&guest, (struct kvm_cpuid_entry2){function, 4});
    }
}
