#include "virtio/memory.h"

#include <sys/mman.h>

#include "tests/unit/test.h"

#define REFUSED UINT64_MAX

static struct guest_memory reserve(uint64_t size)
{
    void *host = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    MUST(host != MAP_FAILED);
    return (struct guest_memory){host, size};
}

static const struct {
    uint64_t memory_size, address, length, offset;
} ranges[] = {
    {MIB, 0, MIB, 0},
    {MIB, 0, MIB + 1, REFUSED},
    {MIB, MIB - 1, 1, MIB - 1},
    {MIB, MIB - 1, 2, REFUSED},
    {MIB, MIB, 0, REFUSED},
    {MIB, 4 * GIB, 1, REFUSED},
    /* Sums that wrap round to RAM. */
    {MIB, 16, UINT64_MAX - 7, REFUSED},
    {MIB, UINT64_MAX - 7, 16, REFUSED},
    {4 * GIB, 4 * GIB, -(4 * GIB), REFUSED},
    /* The hole. */
    {3 * GIB, 4 * GIB, 1, REFUSED},
    {4 * GIB, 3 * GIB - 8, 8, 3 * GIB - 8},
    {4 * GIB, 3 * GIB - 8, 9, REFUSED},
    {4 * GIB, 3 * GIB, 1, REFUSED},
    {4 * GIB, 4 * GIB - 1, 2, REFUSED},
    {4 * GIB, 4 * GIB, GIB, 3 * GIB},
    {4 * GIB, 4 * GIB, GIB + 1, REFUSED},
    {4 * GIB, 5 * GIB, 1, REFUSED},
};

TEST_EACH(only_a_range_that_is_all_ram_translates, ranges)
{
    struct guest_memory memory = reserve(ranges[row].memory_size);
    uint8_t *expected = ranges[row].offset == REFUSED ? NULL : memory.host + ranges[row].offset;

    ck_assert_ptr_eq(
        memory_translate(&memory, ranges[row].address, ranges[row].length, ACCESS_READ), expected);
}

static const struct {
    uint64_t address, length;
    enum access access;
    uint64_t first_page, pages;
} accesses[] = {
    {PAGE_BYTES, PAGE_BYTES, ACCESS_WRITE, 1, 1},
    {2 * PAGE_BYTES - 1, 2, ACCESS_WRITE, 1, 2},
    {4 * GIB, 1, ACCESS_WRITE, 3 * GIB / PAGE_BYTES, 1},
    {PAGE_BYTES, PAGE_BYTES, ACCESS_READ, 0, 0},
    {3 * GIB - 1, 2, ACCESS_WRITE, 0, 0},
};

TEST_EACH(exactly_the_pages_handed_out_for_writing_are_dirty, accesses)
{
    struct guest_memory memory = reserve(4 * GIB);
    uint64_t wrong = 0;

    assert_ok(bitmap_open(&memory.dirty, memory.size / PAGE_BYTES, &err));
    memory_translate(&memory, accesses[row].address, accesses[row].length, accesses[row].access);
    for (uint64_t page = 0; page < memory.dirty.bits; page++)
        wrong += bitmap_test(&memory.dirty, page) !=
                 (page - accesses[row].first_page < accesses[row].pages);
    ck_assert_uint_eq(wrong, 0);
}
