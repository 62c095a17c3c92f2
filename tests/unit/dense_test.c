#include "snapshot/dense.h"

#include <sys/stat.h>

#include "tests/unit/test.h"

#define BLOCK BLOCK_PAGES
#define HALF DENSE_PAGES_MIN
/* The last block is not whole. */
#define SIZE (4 * HUGE_PAGE_BYTES - PAGE_BYTES)

static const struct {
    struct layer_run runs[2];
    size_t dense_blocks;
} layers[] = {
    {{{0, HALF - 1, RUN_DATA}, {2 * BLOCK, 1, RUN_DATA}}, 0},
    {{{0, HALF - 1, RUN_DATA}, {BLOCK - 1, 1, RUN_DATA}}, 1},
    {{{0, HALF - 1, RUN_DATA}, {HALF, HALF, RUN_ZERO}}, 0},
    {{{HALF + 1, BLOCK - 2, RUN_DATA}, {2 * BLOCK, 1, RUN_DATA}}, 0},
    {{{HALF, 2 * BLOCK, RUN_DATA}, {3 * BLOCK, BLOCK - 1, RUN_DATA}}, 3},
};

static uint64_t reserve(const struct layer_run *runs, size_t count, size_t *blocks)
{
    struct layer_index index = {SIZE, (struct layer_run *)runs, count};
    AUTO(layer_index_free) struct layer_index read = {0};
    int layer = file_holding("", 0);
    struct stat info;

    assert_ok(layer_write_index(layer, &index, &err));
    *blocks = dense_reserve(layer, &index, INT64_MAX);
    assert_ok(layer_read_index(layer, &read, &err));
    MUST(fstat(layer, &info) == 0);
    return (uint64_t)info.st_blocks * 512;
}

TEST_EACH(only_whole_blocks_that_are_half_data_get_a_huge_page, layers)
{
    size_t blocks;

    reserve(&(struct layer_run){0, BLOCK, RUN_DATA}, 1, &blocks);
    if (blocks == 0)
        test_skip("this host gives files in memory no huge pages");

    uint64_t bytes = reserve(layers[row].runs, ARRAY_LEN(layers[row].runs), &blocks);
    ck_assert_uint_eq(blocks, layers[row].dense_blocks);
    ck_assert_uint_eq(bytes / HUGE_PAGE_BYTES, blocks);
}
