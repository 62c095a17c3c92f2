/* What KVM shows a guest on six real servers, under Linux 6.1 and under 6.18. The Firecracker
 * project measured the values in a guest with one vCPU. So they have that guest's topology, and
 * lack what its host had turned off, such as nested guests. Brand strings are left out, and so are
 * most leaves that are empty. */
#pragma once

#include "vmm/x86/cpuid.h"

enum processor_name {
    MILAN,
    GENOA,
    CASCADE_LAKE,
    ICE_LAKE,
    SAPPHIRE_RAPIDS,
    GRANITE_RAPIDS
};

enum kernel {
    LINUX_6_1,
    LINUX_6_18,
    KERNELS
};

struct measured {
    uint32_t leaf, subleaf, eax, ebx, ecx, edx;
};

static const struct measured on_every_processor[] = {
    {6, 0, 4},
    {0xa},
    {0xb, 0, 0, 1, 0x100},
    {0xb, 1, 5, 1, 0x201},
    {0xd, 2, 0x100, 0x240},
    {0x40000000, 0, 0x40000001, 0x4b4d564b, 0x564b4d56, 0x4d},
    {0x40000001, 0, 0x1007efb},
    {0x80000007, 0, 0, 0, 0, 0x100},
};

static const struct measured on_amd[] = {
    {0, 0, 0x10, 0x68747541, 0x444d4163, 0x69746e65},
    {0xd, 1, 0xf, 0x240},
    {0xd, 9, 8, 0x980},
    {0x80000000, 0, 0x80000021, 0x68747541, 0x444d4163, 0x69746e65},
    {0x8000001d, 0, 0x121, 0x1c0003f, 0x3f},
    {0x8000001d, 1, 0x122, 0x1c0003f, 0x3f},
    {0x8000001d, 3, 0x163, 0x3c0003f, 0x7fff, 1},
    {0x8000001d, 4},
    {0x8000001e},
    {0x80000021, 0, 0x265},
};

static const struct measured on_intel[] = {
    {4, 4},
    {0xd, 5, 0x40, 0x440},
    {0xd, 6, 0x200, 0x480},
    {0xd, 7, 0x400, 0x680},
    {0xd, 9, 8, 0xa80},
    {0x80000000, 0, 0x80000008},
    {0x80000001, 0, 0, 0, 0x121, 0x2c100800},
};

static const struct processor {
    struct measured on_6_1[21], changed_on_6_18[9];
} processors[] = {
    [MILAN] = {{{1, 0, 0xa00f11, 0x10800, 0xf7fa3203, 0x78bfbff},
                {7, 0, 0, 0x219c05ab, 0x40060c, 0x8c000000},
                {0xd, 0, 0x207, 0x240, 0x988},
                {0x80000001, 0, 0xa00f11, 0x40000000, 0xc003f3, 0x2fd3fbff},
                {0x80000005, 0, 0xff40ff40, 0xff40ff40, 0x20080140, 0x20080140},
                {0x80000006, 0, 0x48002200, 0x68004200, 0x2006140, 0x6009140},
                {0x80000008, 0, 0x3030, 0x1302d205, 0x7000},
                {0x8000001d, 2, 0x143, 0x1c0003f, 0x3ff, 2}},
               {{7, 0, 0, 0x219c05ab, 0x40068c, 0x88000000},
                {0xd, 1, 0xf, 0x240, 0x1800},
                {0xd, 0xb, 0x10, 0, 1},
                {0xd, 0xc, 0x18, 0, 1},
                {0x80000000, 0, 0x80000022, 0x68747541, 0x444d4163, 0x69746e65},
                {0x80000008, 0, 0x303030, 0x130ad205, 0x7000},
                {0x80000021, 0, 0x18000265, 0, 6},
                {0x80000022}}},
    [GENOA] = {{{1, 0, 0xa10f11, 0x10800, 0xf7fa3203, 0x78bfbff},
                {7, 0, 1, 0xf1bf07ab, 0x415f4e, 0x8c000010},
                {7, 1, 0x20},
                {0xd, 0, 0x2e7, 0x240, 0x988},
                {0xd, 5, 0x40, 0x340},
                {0xd, 6, 0x200, 0x380},
                {0xd, 7, 0x400, 0x580},
                {0x80000001, 0, 0xa10f11, 0x40000000, 0xc003f3, 0x2fd3fbff},
                {0x80000005, 0, 0xff48ff40, 0xff48ff40, 0x20080140, 0x20080140},
                {0x80000006, 0, 0x5c002200, 0x6c004200, 0x4006140, 0xc009140},
                {0x80000008, 0, 0x3934, 0x1302d205, 0x7000},
                {0x8000001d, 2, 0x143, 0x1c0003f, 0x7ff, 2}},
               {{7, 0, 1, 0xf1bf07ab, 0x415fce, 0x9c000010},
                {0xd, 1, 0xf, 0x240, 0x1800},
                {0xd, 0xb, 0x10, 0, 1},
                {0xd, 0xc, 0x18, 0, 1},
                {0x80000000, 0, 0x80000022, 0x68747541, 0x444d4163, 0x69746e65},
                {0x80000008, 0, 0x343934, 0x530ad205, 0x7000},
                {0x80000021, 0, 0x18000367, 0, 6},
                {0x80000022, 0, 1, 6}}},
    [CASCADE_LAKE] = {{{0, 0, 0x16, 0x756e6547, 0x6c65746e, 0x49656e69},
                       {1, 0, 0x50657, 0x10800, 0xf7fa3203, 0xf8bfbff},
                       {2, 0, 0x76036301, 0xf0b5ff, 0, 0xc30000},
                       {4, 0, 0x121, 0x1c0003f, 0x3f},
                       {4, 1, 0x122, 0x1c0003f, 0x3f},
                       {4, 2, 0x143, 0x3c0003f, 0x3ff},
                       {4, 3, 0x163, 0x280003f, 0xcfff, 5},
                       {7, 0, 0, 0xd19f67eb, 0x80c, 0xac000400},
                       {0xd, 0, 0x2ff, 0x240, 0xa88},
                       {0xd, 1, 0xf, 0x240},
                       {0xd, 3, 0x40, 0x3c0},
                       {0xd, 4, 0x40, 0x400},
                       {0x80000006, 0, 0, 0, 0x1006040},
                       {0x80000008, 0, 0x302e, 0x100d000}},
                      {{7, 0, 0, 0xd19f67eb, 0x80c, 0xbc000400},
                       {0x80000008, 0, 0x2e302e, 0x100d000}}},
    [ICE_LAKE] = {{{0, 0, 0x1b, 0x756e6547, 0x6c65746e, 0x49656e69},
                   {1, 0, 0x606a6, 0x10800, 0xf7fa3207, 0xfabfbff},
                   {2, 0, 0xfeff01, 0xf0},
                   {4, 0, 0x121, 0x2c0003f, 0x3f},
                   {4, 1, 0x122, 0x1c0003f, 0x3f},
                   {4, 2, 0x143, 0x4c0003f, 0x3ff},
                   {4, 3, 0x163, 0x2c0003f, 0x11fff, 4},
                   {7, 0, 2, 0xf1bf27eb, 0x415f4e, 0xac000410},
                   {7, 1},
                   {7, 2, 0, 0, 0, 1},
                   {0xd, 0, 0x2e7, 0x240, 0xa88},
                   {0xd, 1, 0xf, 0x240},
                   {0x80000006, 0, 0, 0, 0x1006040},
                   {0x80000008, 0, 0x392e, 0x100d200}},
                  {{7, 0, 2, 0xf1bf27eb, 0x415f4e, 0xbc000410},
                   {0x80000008, 0, 0x2e392e, 0x100d200}}},
    [SAPPHIRE_RAPIDS] = {{{0, 0, 0x1f, 0x756e6547, 0x6c65746e, 0x49656e69},
                          {1, 0, 0x806f8, 0x10800, 0xf7fa3203, 0xf8bfbff},
                          {2, 0, 0xfeff01, 0xf0},
                          {4, 0, 0x121, 0x2c0003f, 0x3f},
                          {4, 1, 0x122, 0x1c0003f, 0x3f},
                          {4, 2, 0x143, 0x3c0003f, 0x7ff},
                          {4, 3, 0x163, 0x380003f, 0x1bfff, 4},
                          {7, 0, 2, 0xf1bf27eb, 0x1b415f4e, 0xafc14410},
                          {7, 1, 0x30},
                          {7, 2, 0, 0, 0, 0x17},
                          {0xd, 0, 0x602e7, 0x240, 0x2b00},
                          {0xd, 1, 0x1f, 0x240},
                          {0xd, 0x11, 0x40, 0xac0, 2},
                          {0xd, 0x12, 0x2000, 0xb00, 6},
                          {0x1d, 0, 1},
                          {0x1d, 1, 0x4002000, 0x80040, 0x10},
                          {0x1e, 0, 0, 0x4010},
                          {0x1f, 0, 0, 1, 0x100},
                          {0x1f, 1, 5, 1, 0x201},
                          {0x80000006, 0, 0, 0, 0x8007040},
                          {0x80000008, 0, 0x392e, 0x100d200}},
                         {{0, 0, 0x20, 0x756e6547, 0x6c65746e, 0x49656e69},
                          {1, 0, 0x806f8, 0x10800, 0xf7fa3207, 0xfabfbff},
                          {7, 0, 2, 0xf1bf27eb, 0x1b415fce, 0xbfd14410},
                          {7, 1, 0x1c30},
                          {0xd, 1, 0x1f, 0x240, 0x1800},
                          {0xd, 0xb, 0x10, 0, 1},
                          {0xd, 0xc, 0x18, 0, 1},
                          {0x80000008, 0, 0x2e392e, 0x100d200}}},
    [GRANITE_RAPIDS] = {{{0, 0, 0x1f, 0x756e6547, 0x6c65746e, 0x49656e69},
                         {1, 0, 0xa06d1, 0x10800, 0xf7fa3203, 0xf8bfbff},
                         {2, 0, 0xfeff01, 0xf0},
                         {4, 0, 0x121, 0x2c0003f, 0x3f},
                         {4, 1, 0x122, 0x3c0003f, 0x3f},
                         {4, 2, 0x143, 0x3c0003f, 0x7ff},
                         {4, 3, 0x163, 0x3c0003f, 0x77fff, 4},
                         {7, 0, 2, 0xf1bf27eb, 0x1b415f4e, 0xafc14410},
                         {7, 1, 0x30},
                         {7, 2, 0, 0, 0, 0x3f},
                         {0xd, 0, 0x602e7, 0x240, 0x2b00},
                         {0xd, 1, 0x1f, 0x240},
                         {0xd, 0x11, 0x40, 0xac0, 2},
                         {0xd, 0x12, 0x2000, 0xb00, 6},
                         {0x1d, 0, 1},
                         {0x1d, 1, 0x4002000, 0x80040, 0x10},
                         {0x1e, 0, 0, 0x4010},
                         {0x1f, 0, 0, 1, 0x100},
                         {0x1f, 1, 5, 1, 0x201},
                         {0x80000006, 0, 0, 0, 0x8007040},
                         {0x80000008, 0, 0x3934, 0x100d200}},
                        {{0, 0, 0x24, 0x756e6547, 0x6c65746e, 0x49656e69},
                         {1, 0, 0xa06d1, 0x10800, 0xf7fa3207, 0xfabfbff},
                         {7, 0, 2, 0xf1bf27eb, 0x1b415fce, 0xbfd14410},
                         {7, 1, 0x201c30, 0, 0, 0x84000},
                         {0xd, 1, 0x1f, 0x240, 0x1800},
                         {0xd, 0xb, 0x10, 0, 1},
                         {0xd, 0xc, 0x18, 0, 1},
                         {0x24, 0, 0, 0x70001},
                         {0x80000008, 0, 0x343934, 0x4100d200}}},
};

/* A host is a processor under a kernel. Tests number them, to run once for each. */
#define HOSTS ((int)ARRAY_LEN(processors) * KERNELS)
#define PROCESSOR_OF(host) ((host) / KERNELS)
#define KERNEL_OF(host) ((host) % KERNELS)

static inline bool is_amd(enum processor_name name)
{
    return name == MILAN || name == GENOA;
}

static inline void put_leaves(struct cpuid *cpuid, const struct measured *leaves, size_t count)
{
    for (const struct measured *one = leaves; one < leaves + count; one++) {
        if (one->leaf || one->eax)
            *(cpuid_edit(cpuid, one->leaf, one->subleaf) ?: &cpuid->leaves[cpuid->count++]) =
                (struct kvm_cpuid_entry2){one->leaf, one->subleaf, 0,       one->eax,
                                          one->ebx,  one->ecx,     one->edx};
    }
}

/* The table as it was measured. */
static inline struct cpuid measured_on(enum processor_name name, enum kernel kernel)
{
    const struct processor *processor = &processors[name];
    struct cpuid cpuid = {0};

    put_leaves(&cpuid, on_every_processor, ARRAY_LEN(on_every_processor));
    if (is_amd(name))
        put_leaves(&cpuid, on_amd, ARRAY_LEN(on_amd));
    else
        put_leaves(&cpuid, on_intel, ARRAY_LEN(on_intel));
    put_leaves(&cpuid, processor->on_6_1, ARRAY_LEN(processor->on_6_1));
    if (kernel == LINUX_6_18)
        put_leaves(&cpuid, processor->changed_on_6_18, ARRAY_LEN(processor->changed_on_6_18));
    return cpuid;
}

/* What cpuid_read_host gives there. A snapshot may hold a guest that was shown all of it. */
static inline struct cpuid host_of(enum processor_name name, enum kernel kernel)
{
    struct cpuid cpuid = measured_on(name, kernel);

    cpuid_choose_features(&cpuid, true);
    return cpuid;
}

static inline struct cpuid host_number(int host)
{
    return host_of(PROCESSOR_OF(host), KERNEL_OF(host));
}

/* What a new guest is shown. */
static inline struct cpuid booted_on(struct cpuid host)
{
    cpuid_hide_at_boot(&host);
    return host;
}
