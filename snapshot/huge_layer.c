#include "snapshot/huge_layer.h"

#include <errno.h>

#include "snapshot/dense.h"

struct block_sets {
    struct bitmap used; /* blocks that have data, or pages that every restore maps */
    struct bitmap warm;
};

static void block_sets_close(struct block_sets *sets)
{
    bitmap_close(&sets->used);
    bitmap_close(&sets->warm);
}

static void mark_blocks(struct bitmap *blocks, const struct layer_index *index)
{
    for (const struct layer_run *run = index->runs; run < index->runs + index->count; run++)
        bitmap_set(blocks, run->first / BLOCK_PAGES, howmany(run->first + run->count, BLOCK_PAGES));
}

/* A block with a page of the working set never becomes anonymous memory, even if it is empty. Every
 * sandbox would pay for a whole huge page there. */
static int classify_blocks(struct block_sets *sets, int image, const struct working_set *set,
                           struct error *err)
{
    uint64_t size = set->touched.size;

    TRY(bitmap_open(&sets->used, howmany(size, HUGE_PAGE_BYTES), err));
    TRY(bitmap_open(&sets->warm, howmany(size, HUGE_PAGE_BYTES), err));
    for (uint64_t start = 0, end; start < size && file_find_data(image, size, &start, &end);
         start = end)
        bitmap_set(&sets->used, start / HUGE_PAGE_BYTES, howmany(end, HUGE_PAGE_BYTES));
    mark_blocks(&sets->used, &set->touched);
    mark_blocks(&sets->warm, &set->warm);
    return 0;
}

/* Returns 1 if the block was copied, and 0 if the host has no huge page for it. */
static int copy_block(int layer, int image, uint64_t block, uint64_t size, struct error *err)
{
    struct layer_run run = {block * BLOCK_PAGES, BLOCK_PAGES, RUN_DATA};

    if (dense_reserve(layer, &(struct layer_index){size, &run, 1}, NEVER) == 0)
        return 0;
    TRY(file_copy_range(image, layer, block * HUGE_PAGE_BYTES, (block + 1) * HUGE_PAGE_BYTES, err));
    return 1;
}

int huge_layer_write(int layer, int image, const struct working_set *set, uint64_t room,
                     struct error *err)
{
    AUTO(block_sets_close) struct block_sets sets = {0};
    AUTO(layer_index_free) struct layer_index index = {set->touched.size};

    TRY(classify_blocks(&sets, image, set, err));
    if (ftruncate(layer, (off_t)index.size) < 0)
        return error_errno(err, "cannot size the huge layer");
    for (uint64_t block = 0; block < index.size / HUGE_PAGE_BYTES; block++) {
        if (!bitmap_test(&sets.used, block)) {
            TRY(layer_index_append(&index, block * BLOCK_PAGES, BLOCK_PAGES, RUN_ZERO, err));
        } else if (bitmap_test(&sets.warm, block) && room >= HUGE_PAGE_BYTES) {
            int copied = copy_block(layer, image, block, index.size, err);

            TRY(copied);
            if (copied)
                TRY(layer_index_append(&index, block * BLOCK_PAGES, BLOCK_PAGES, RUN_DATA, err));
            room = copied ? room - HUGE_PAGE_BYTES : 0;
        }
    }
    return layer_write_index(layer, &index, err);
}
