#include "snapshot/dense.h"

#include <sys/mman.h>

#include "base/clock.h"
#include "base/io.h"

#ifndef MADV_COLLAPSE
#define MADV_COLLAPSE 25
#endif

/* MADV_COLLAPSE needs a block that already has one page, mapped at an aligned address. */
static bool collapse(int layer, uint64_t block)
{
    uint64_t offset = block * HUGE_PAGE_BYTES;
    uint8_t *room = mmap(NULL, 2 * HUGE_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

    if (room == MAP_FAILED)
        return false;

    uint8_t *place = room + -(uintptr_t)room % HUGE_PAGE_BYTES;
    bool collapsed = io_pwrite(layer, "", 1, offset) == 0 &&
                     mmap(place, HUGE_PAGE_BYTES, PROT_READ, MAP_SHARED | MAP_FIXED, layer,
                          (off_t)offset) == place &&
                     madvise(place, HUGE_PAGE_BYTES, MADV_COLLAPSE) == 0;
    munmap(room, 2 * HUGE_PAGE_BYTES);
    return collapsed;
}

size_t dense_reserve(int layer, const struct layer_index *index, int64_t timeout_ns)
{
    uint64_t block = 0, pages = 0;
    size_t reserved = 0;

    for (size_t i = 0; i < index->count; i++) {
        const struct layer_run *run = &index->runs[i];
        uint64_t end = run->first + (run->kind == RUN_DATA ? run->count : 0);

        for (uint64_t page = run->first; page < end; page++) {
            pages = page / BLOCK_PAGES == block ? pages + 1 : 1;
            block = page / BLOCK_PAGES;
            if (pages != DENSE_PAGES_MIN || (block + 1) * HUGE_PAGE_BYTES > index->size)
                continue;

            int64_t start = clock_now();
            if (!collapse(layer, block))
                return reserved;
            reserved++;
            if (clock_now() - start > timeout_ns)
                return reserved;
        }
    }
    return reserved;
}
