/* Tests how memory is saved to layers and restored: planning, streaming, flattening and mapping. */
#include "snapshot/changes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "snapshot/flatten.h"
#include "snapshot/mapping.h"
#include "snapshot/stream.h"
#include "tests/unit/test.h"

#define PAGES 1500
#define SIZE (PAGES * PAGE_BYTES)

static struct bitmap written, freed;
static struct layer_index plan;

static void open_bitmaps(uint64_t pages)
{
    bitmap_close(&written);
    bitmap_close(&freed);
    assert_ok(bitmap_open(&written, pages, &err));
    assert_ok(bitmap_open(&freed, pages, &err));
}

static void make_plan(void)
{
    layer_index_free(&plan);
    assert_ok(changes_plan(&written, &freed, &plan, &err));
    ck_assert(layer_index_is_sound(&plan));
}

static uint64_t pages_of(enum run_kind kind)
{
    uint64_t pages = 0;

    for (size_t i = 0; i < plan.count; i++)
        pages += plan.runs[i].kind == kind ? plan.runs[i].count : 0;
    return pages;
}

static void write_every(uint64_t stride)
{
    open_bitmaps(GIB / PAGE_BYTES);
    for (uint64_t page = 0; page < written.bits; page += stride)
        bitmap_set(&written, page, page + 1);
    make_plan();
}

TEST(every_other_page_makes_few_runs)
{
    write_every(2);
    ck_assert_uint_le(plan.count, CHANGES_RUNS_WANTED);
}

static const uint64_t strides[] = {3, 9, CHANGES_GAP_MAX + 1, 1024};

TEST_EACH(filling_never_more_than_doubles_a_layer, strides)
{
    uint64_t count = howmany(GIB / PAGE_BYTES, strides[row]);

    write_every(strides[row]);
    ck_assert_uint_ge(pages_of(RUN_DATA), count);
    ck_assert_uint_le(pages_of(RUN_DATA), 2 * count + CHANGES_GAP_MAX);
}

TEST(a_freed_page_is_left_out_unless_it_was_written_again)
{
    open_bitmaps(PAGES);
    for (uint64_t page = 0; page < PAGES; page += 2)
        bitmap_set(&written, page, page + 1);
    bitmap_set(&freed, 0, PAGES);
    make_plan();
    ck_assert_uint_eq(pages_of(RUN_DATA), PAGES / 2);
    ck_assert_uint_eq(pages_of(RUN_ZERO), PAGES / 2);
}

/* A machine's memory, its stack's files, and the flat array that both must match. */
static struct {
    uint64_t seed;
    uint8_t *memory;
    int files[STACK_FILES_MAX];
    size_t file_count;
    uint8_t flat[SIZE];
} model;

static uint64_t below(uint64_t limit)
{
    return random_below(&model.seed, limit);
}

/* Becomes a child, some of whose extents may be too many to map. */
static void restore(void)
{
    AUTO(stack_close) struct stack stack = {0};

    assert_ok(stack_open(&stack, dup(model.files[0]), &err));
    for (size_t i = 1; i < model.file_count; i++)
        assert_ok(stack_add_layer(&stack, dup(model.files[i]), &err));
    if (model.memory)
        munmap(model.memory, SIZE);
    model.memory = stack_map(&stack, below(2) ? MAPPINGS_MAX : below(40), &err);
    ck_assert(model.memory && memcmp(model.memory, model.flat, SIZE) == 0);
}

static void write_scattered(void)
{
    for (uint64_t page = below(PAGES), left = below(300); page < PAGES && left-- > 0;
         page += 1 + below(6)) {
        uint64_t at = page * PAGE_BYTES + below(PAGE_BYTES);

        model.flat[at] = model.memory[at] = (uint8_t)below(256);
        bitmap_set(&written, page, page + 1);
    }
}

static void discard(void)
{
    uint64_t first = below(PAGES), end = first + below(MIN(100, PAGES - first));

    memset(model.memory + first * PAGE_BYTES, 0, (end - first) * PAGE_BYTES);
    memset(model.flat + first * PAGE_BYTES, 0, (end - first) * PAGE_BYTES);
    bitmap_clear(&written, first, end);
    bitmap_set(&freed, first, end);
}

static void freeze(void)
{
    int layer = model.files[model.file_count++] = file_holding("", 0);
    int ends[2];

    make_plan();
    MUST(pipe(ends) == 0);
    if (fork() == 0)
        _exit(stream_send(ends[1], &plan, model.memory, &err));
    close(ends[1]);
    assert_ok(stream_receive(ends[0], (struct layer_destination){layer}, SIZE, 60000, &err));
    close(ends[0]);
    wait(NULL);
    open_bitmaps(PAGES);
}

static void flatten(void)
{
    size_t first = 1 + below(model.file_count - 1);
    int merged = file_holding("", 0);

    assert_ok(layers_flatten(model.files + first, model.file_count - first, SIZE, merged, &err));
    while (model.file_count > first)
        close(model.files[--model.file_count]);
    model.files[model.file_count++] = merged;
}

TEST_ROWS(a_stack_maps_as_a_flat_array_through_writes_discards_freezes_and_flattening, 8)
{
    model.seed = (uint64_t)row;
    random_fill(model.seed, model.flat, SIZE);
    model.files[model.file_count++] = file_holding(model.flat, SIZE);
    open_bitmaps(PAGES);
    restore();
    for (int generation = 0; generation < 12; generation++) {
        for (uint64_t steps = below(8); steps > 0; steps--)
            (below(3) ? write_scattered : discard)();
        freeze();
        if (below(3) == 0)
            flatten();
        if (below(2) == 0)
            restore();
    }
    restore();
}

static size_t count_mappings(void)
{
    AUTO(blob_free) struct blob maps = {0};
    size_t lines = 0;

    assert_ok(file_read(AT_FDCWD, "/proc/self/maps", MIB, &maps, &err));
    for (size_t i = 0; i < maps.size; i++)
        lines += maps.data[i] == '\n';
    return lines;
}

TEST(a_stack_of_many_extents_takes_few_mappings)
{
    AUTO(stack_close) struct stack stack = {0};

    for (uint64_t page = 0; page < PAGES; page += 4)
        assert_ok(layer_index_append(&plan, page, 2, RUN_DATA, &err));
    plan.size = SIZE;
    assert_ok(stack_open_blank(&stack, SIZE, &err));
    assert_ok(stack_add_layer(&stack, layer_holding(NULL, &plan), &err));

    size_t before = count_mappings();
    ck_assert(stack_map(&stack, 10, &err) && count_mappings() < before + 50);
    ck_assert(stack_map(&stack, PAGES, &err) && count_mappings() > before + PAGES / 4);
}
