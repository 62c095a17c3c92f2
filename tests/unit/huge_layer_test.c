#include "snapshot/huge_layer.h"

#include <sys/mman.h>

#include "base/io.h"
#include "snapshot/mapping.h"
#include "tests/unit/test.h"

/* Blocks 1, 2 and 3 have data, and 2 and 3 are warm. Block 5 is empty but in the working set. The
 * last block is not whole. */
#define SIZE (7 * HUGE_PAGE_BYTES + MIB)

static struct working_set set = {
    .touched = {SIZE, &(struct layer_run){5 * BLOCK_PAGES + 7, 1, RUN_DATA}, 1},
    .warm = {SIZE, &(struct layer_run){2 * BLOCK_PAGES, 2 * BLOCK_PAGES, RUN_DATA}, 1},
};
static const struct layer_run empty[] = {
    {0, BLOCK_PAGES, RUN_ZERO},
    {4 * BLOCK_PAGES, BLOCK_PAGES, RUN_ZERO},
    {6 * BLOCK_PAGES, BLOCK_PAGES, RUN_ZERO},
};

/* Writes the layer, checks that it changes no byte of the image, and returns its index. */
static struct layer_index write_layer(uint64_t room)
{
    AUTO(stack_close) struct stack stack = {0};
    int image = file_holding("", 0), layer = file_holding("", 0);
    struct layer_index index;

    MUST(ftruncate(image, SIZE) == 0);
    for (uint64_t block = 1; block <= 3; block++)
        patch(image, block * HUGE_PAGE_BYTES + block * PAGE_BYTES, &block, sizeof block);
    assert_ok(huge_layer_write(layer, image, &set, room, &err));
    assert_ok(layer_read_index(layer, &index, &err));

    const uint8_t *plain = mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE, image, 0);
    assert_ok(stack_open(&stack, image, &err));
    assert_ok(stack_add_layer(&stack, layer, &err));

    const uint8_t *layered = stack_map(&stack, MAPPINGS_MAX, &err);
    ck_assert(layered && (uintptr_t)layered % HUGE_PAGE_BYTES == 0);
    ck_assert(memcmp(layered, plain, SIZE) == 0);
    return index;
}

TEST(without_room_it_lists_only_the_empty_blocks_that_no_restore_touches)
{
    AUTO(layer_index_free) struct layer_index index = write_layer(HUGE_PAGE_BYTES - 1);

    ck_assert_uint_eq(index.count, ARRAY_LEN(empty));
    ck_assert_mem_eq(index.runs, empty, sizeof empty);
}

TEST_ROWS(it_copies_the_warm_blocks_that_fit, 3)
{
    AUTO(layer_index_free) struct layer_index index = write_layer((row + 1U) * HUGE_PAGE_BYTES);

    if (layer_index_data_pages(&index) == 0)
        test_skip("this host gives a memfd no huge pages");
    ck_assert_uint_eq(layer_index_data_pages(&index), MIN(row + 1, 2) * BLOCK_PAGES);
    ck_assert_uint_eq(index.runs[1].first, 2 * BLOCK_PAGES);
}
