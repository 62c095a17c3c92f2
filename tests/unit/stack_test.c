#include "snapshot/stack.h"

#include "base/io.h"
#include "snapshot/flatten.h"
#include "tests/unit/test.h"

#define SIZE_LIMIT (150 * PAGE_BYTES)
#define GENERATIONS 6

static struct stack stack;

/* The stack's files, and the flat array that they must add up to. */
static struct {
    uint64_t seed, size;
    int files[STACK_FILES_MAX];
    unsigned file_count;
    uint8_t flat[SIZE_LIMIT];
} model;

static uint64_t below(uint64_t limit)
{
    return random_below(&model.seed, limit);
}

static void reopen(void)
{
    stack_close(&stack);
    assert_ok(stack_open(&stack, dup(model.files[0]), &err));
    for (unsigned i = 1; i < model.file_count; i++)
        assert_ok(stack_add_layer(&stack, dup(model.files[i]), &err));
}

static void assert_range_matches(uint64_t start, uint64_t end)
{
    static uint8_t seen[SIZE_LIMIT];

    for (uint64_t at = start; at < end;) {
        struct extent extent = stack_locate(&stack, at, end);

        MUST(extent.start == at && extent.end > at && extent.end <= end);
        if (extent.file == STACK_ZEROS)
            memset(seen + at, 0, extent.end - at);
        else
            MUST(io_pread(stack.files[extent.file], seen + at, extent.end - at, at) == 0);
        at = extent.end;
    }
    ck_assert(memcmp(seen + start, model.flat + start, end - start) == 0);
}

static void add_random_layer(void)
{
    AUTO(layer_index_free) struct layer_index index = {.size = model.size};
    uint64_t pages = howmany(model.size, PAGE_BYTES);

    for (uint64_t page = below(8), count; page < pages; page += count + below(12)) {
        enum run_kind kind = below(3) ? RUN_DATA : RUN_ZERO;
        uint8_t *start = model.flat + page * PAGE_BYTES;

        count = 1 + below(MIN(6, pages - page));
        memset(start, 0, count * PAGE_BYTES);
        if (kind == RUN_DATA)
            random_fill(below(UINT32_MAX), start, count * PAGE_BYTES);
        assert_ok(layer_index_append(&index, page, count, kind, &err));
    }
    model.files[model.file_count++] = layer_holding(model.flat, &index);
}

/* Edges fall on pages, on the end of the image, and anywhere. */
static uint64_t random_edge(uint64_t from, uint64_t reach)
{
    uint64_t edge = from + below(reach);

    edge = below(2) ? edge : ALIGN_UP(edge, PAGE_BYTES);
    return MIN(edge, model.size);
}

static void write_at_random(int top)
{
    uint64_t start = random_edge(0, model.size + PAGE_BYTES);
    uint64_t end = random_edge(start, 3 * PAGE_BYTES);

    random_fill(below(UINT32_MAX), model.flat + start, end - start);
    ck_assert_int_eq(stack_prepare_write(&stack, start, end), 0);
    patch(top, start, model.flat + start, end - start);
    stack_commit_write(&stack, start, end);
}

/* The top is sealed twice, as by a machine that runs on after a snapshot. */
static void add_written_top(void)
{
    int top = file_holding("", 0);

    assert_ok(stack_add_top(&stack, dup(top), &err));
    for (int i = 1; i <= 30; i++) {
        uint64_t start = random_edge(0, model.size);

        write_at_random(top);
        assert_range_matches(start, random_edge(start, model.size));
        if (i % 15 == 0)
            assert_ok(stack_seal_top(&stack, &err));
    }
    assert_range_matches(0, model.size);
    model.files[model.file_count++] = top;
}

static void start_model(int row)
{
    model.seed = (uint64_t)row;
    model.size = 1 + below(SIZE_LIMIT >> row % 6);
    if (row % 4 == 0)
        model.size = ALIGN_UP(model.size, PAGE_BYTES);
    random_fill(below(UINT32_MAX), model.flat, model.size);
    model.files[model.file_count++] = file_holding(model.flat, model.size);
}

TEST_ROWS(a_stack_reads_as_a_flat_array_would, 24)
{
    start_model(row);
    for (int i = 0; i < GENERATIONS; i++) {
        add_random_layer();
        reopen();
        assert_range_matches(0, model.size);
        add_written_top();
        reopen();
        assert_range_matches(0, model.size);
    }
}

static int push_top(int top)
{
    int next = file_holding("", 0);

    assert_ok(stack_push_top(&stack, dup(top), dup(next), -1, &err));
    model.files[model.file_count++] = top;
    return next;
}

static void merge_at_random(void)
{
    unsigned first = (unsigned)below(model.file_count - 1);
    unsigned count = 1 + (unsigned)below(model.file_count - 1 - first);
    int merged = file_holding("", 0), *place = &model.files[1 + first];

    assert_ok(layers_flatten(place, count, model.size, merged, &err));
    assert_ok(stack_merge(&stack, first, count, dup(merged), &err));
    place[0] = merged;
    memmove(place + 1, place + count, (model.file_count - 1 - first - count) * sizeof *place);
    model.file_count -= count - 1;
}

TEST_ROWS(and_so_does_one_in_use_whose_tops_are_pushed_and_whose_layers_are_merged, 24)
{
    int top = file_holding("", 0);

    start_model(row);
    for (int i = 0; i < 3; i++)
        add_random_layer();
    reopen();
    assert_ok(stack_add_top(&stack, dup(top), &err));
    for (int step = 0; step < 150; step++) {
        uint64_t choice = below(10);

        if (choice < 2)
            top = push_top(top);
        else if (choice == 2)
            merge_at_random();
        else
            write_at_random(top);
        assert_range_matches(0, model.size);
    }
    push_top(top);
    reopen();
    assert_range_matches(0, model.size);
}

static void open_small_image(void)
{
    assert_ok(stack_open(&stack, file_holding(model.flat, PAGE_BYTES), &err));
}

static int add_empty_layer(uint64_t size)
{
    return stack_add_layer(&stack, layer_holding(NULL, &(struct layer_index){.size = size}), &err);
}

TEST(a_layer_of_another_image_is_refused)
{
    open_small_image();
    assert_fails(add_empty_layer(PAGE_BYTES - 1), EBADMSG, "belongs to an image of 4095 bytes");
}

TEST(the_deepest_stack_still_takes_a_top)
{
    open_small_image();
    for (int i = 0; i < STACK_LAYERS_MAX; i++)
        assert_ok(add_empty_layer(PAGE_BYTES));
    assert_fails(add_empty_layer(PAGE_BYTES), E2BIG, "at most 64 layers");
    assert_ok(stack_add_top(&stack, file_holding("", 0), &err));
}

TEST(a_top_that_holds_data_is_refused_and_left_alone)
{
    int top = file_holding("precious", 8);

    open_small_image();
    assert_fails(stack_add_top(&stack, dup(top), &err), EEXIST, "not empty");
    ck_assert_uint_eq(length_of(top), 8);
}

TEST(sealing_leaves_a_raw_image_raw)
{
    open_small_image();
    assert_ok(stack_seal_top(&stack, &err));
    ck_assert_uint_eq(length_of(stack.files[0]), PAGE_BYTES);
}

TEST(a_push_or_a_merge_that_fails_changes_nothing)
{
    int top = file_holding("", 0);

    start_model(0);
    reopen();
    assert_ok(stack_add_top(&stack, dup(top), &err));
    write_at_random(top);
    assert_fails(stack_push_top(&stack, file_holding("", 0), file_holding("", 0), -1, &err), EINVAL,
                 "must be the present top");
    assert_fails(stack_push_top(&stack, dup(top), file_holding("x", 1), -1, &err), EEXIST,
                 "not empty");
    assert_fails(stack_merge(&stack, 0, 1, dup(top), &err), EINVAL, "has only 0 layers");
    push_top(top);
    assert_fails(stack_merge(&stack, 0, 1, file_holding("", 0), &err), EBADMSG, "not a Dayfly");
    assert_range_matches(0, model.size);
}
