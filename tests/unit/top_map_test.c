/* A top's map, and recovery from it. block_test.c has the guest's side. */
#include "snapshot/top_map.h"

#include <fcntl.h>

#include "base/file.h"
#include "snapshot/stack.h"
#include "tests/unit/test.h"

/* Its map has three blocks, and the last is not whole. */
#define SIZE (300 * MIB + 512)
#define LAST_PAGE (SIZE / PAGE_BYTES)

static struct stack stack;
static int top, map;

static void start(void)
{
    top = file_holding("", 0);
    map = file_holding("", 0);
    assert_ok(stack_open_blank(&stack, SIZE, &err));
    assert_ok(stack_add_top(&stack, dup(top), &err));
    assert_ok(stack_set_map(&stack, dup(map), &err));
}

static void write_page(uint64_t page)
{
    patch(top, page * PAGE_BYTES, "data", 4);
    stack_commit_write(&stack, page * PAGE_BYTES, MIN(SIZE, (page + 1) * PAGE_BYTES));
}

static void flush(void)
{
    assert_ok(top_map_flush(&stack.map, top, &stack.top, &err));
}

static uint64_t recovered_pages(void)
{
    AUTO(layer_index_free) struct layer_index index = {0};
    int result = top_recover(top, map, SIZE, &err);

    assert_ok(result);
    assert_ok(layer_read_index(top, &index, &err));
    ck_assert_int_eq(result, index.count > 0);
    return layer_index_data_pages(&index);
}

TEST(recovery_finds_the_flushed_pages_and_can_be_repeated)
{
    start();
    write_page(0);
    write_page(LAST_PAGE);
    flush();
    write_page(7);
    ck_assert_uint_eq(recovered_pages(), 2);
    ck_assert_uint_eq(recovered_pages(), 2);
}

TEST(a_page_that_is_written_during_a_flush_waits_for_the_next)
{
    struct iovec piece;
    uint64_t offset = 0;

    start();
    write_page(0);
    top_map_stage(&stack.map, &stack.top);
    write_page(1);
    ck_assert(top_map_next_piece(&stack.map, &offset, &piece));
    ck_assert_uint_eq(*(uint8_t *)piece.iov_base, 1);
    top_map_settle(&stack.map);
    flush();
    ck_assert_uint_eq(recovered_pages(), 2);
}

TEST(overwriting_a_page_leaves_nothing_to_write_to_the_map)
{
    start();
    write_page(5);
    flush();
    write_page(5);
    top_map_stage(&stack.map, &stack.top);
    ck_assert(!top_map_next_piece(&stack.map, &(uint64_t){0}, &(struct iovec){0}));
}

TEST(an_index_that_is_older_than_the_map_is_replaced)
{
    start();
    write_page(0);
    assert_ok(stack_seal_top(&stack, &err));
    write_page(40000);
    flush();
    ck_assert_uint_eq(recovered_pages(), 2);
}

TEST(a_sealed_top_is_not_written_again)
{
    start();
    write_page(3);
    assert_ok(stack_seal_top(&stack, &err));
    assert_ok(top = file_reopen(top, &err));
    ck_assert_uint_eq(recovered_pages(), 1);
}

TEST(a_map_that_was_never_written_lists_no_pages)
{
    start();
    write_page(0);
    ck_assert_uint_eq(recovered_pages(), 0);

    off_t header = (off_t)length_of(map);
    MUST(ftruncate(map, 0) == 0);
    ck_assert_uint_eq(recovered_pages(), 0);
    MUST(ftruncate(map, header) == 0);
    ck_assert_uint_eq(recovered_pages(), 0);
}

static const struct {
    uint64_t offset;
    const char *words;
} damages[] = {{0, "not a Dayfly map"}, {8, "newer"}, {16, "belongs to"}, {MIB, "too long"}};

TEST_EACH(a_damaged_map_is_refused_and_the_top_is_left_alone, damages)
{
    start();
    write_page(0);
    flush();
    patch(map, damages[row].offset, "\x7f", 1);
    assert_fails(top_recover(top, map, SIZE, &err), EBADMSG, damages[row].words);
    ck_assert_uint_eq(length_of(top), 4);
}

TEST(a_map_must_be_an_empty_file_of_its_own)
{
    start();
    assert_fails(stack_set_map(&stack, dup(top), &err), EINVAL, "a file of its own");
    assert_fails(stack_set_map(&stack, dup(map), &err), EEXIST, "the map: it is not empty");
    write_page(0);
    flush();
    ck_assert_uint_eq(recovered_pages(), 1);
}
