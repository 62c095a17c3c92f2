/* Fuzzes layer indexes and the maps of top files. An input is a layer's runs, which are given a
 * valid checksum, followed by corruptions to apply. The same input is also read as a map's bits,
 * followed by corruptions of that map. */
#include "snapshot/stack.h"
#include "tests/fuzz/fuzz.h"

#define SIZE (64 * PAGE_BYTES - 100)
#define RUNS_MAX 15

void fuzz_start(void)
{
    struct __attribute__((packed)) {
        uint8_t count;
        struct layer_run runs[2];
        uint8_t damage_from_end, damage_size;
    } layers[] = {{2, {{0, 9, RUN_DATA}, {60, 4, RUN_ZERO}}},
                  {2, {{3, 1, RUN_ZERO}, {8, 55, RUN_DATA}}}};

    fuzz_seed(layers, sizeof layers);
}

static int make_layer(struct input *input)
{
    struct layer_run runs[RUNS_MAX] = {0};
    size_t count = input_number(input, 1) % (RUNS_MAX + 1);
    struct input bytes = input_take(input, count * sizeof *runs);

    memcpy(runs, bytes.data, bytes.size);

    int fd = layer_holding(NULL, &(struct layer_index){SIZE, runs, count});
    uint64_t offset = length_of(fd) - input_number(input, 1);
    struct input damage = input_string(input);
    patch(fd, offset, damage.data, damage.size);
    return fd;
}

/* The extents must cover the image, with no gap and no overlap. */
static void check_extents(const struct stack *stack)
{
    uint64_t covered = 0;

    for (size_t i = 0; i < stack->extent_count; i++) {
        const struct extent *extent = &stack->extents[i];

        MUST(extent->start == covered && extent->end > covered);
        MUST(extent->file >= STACK_ZEROS && extent->file < (int)stack->file_count);
        MUST(stack_locate(stack, covered, SIZE).end == extent->end);
        covered = extent->end;
    }
    MUST(covered == SIZE);
}

/* Whatever the map says, recovery either refuses it or makes a layer that a stack accepts. */
static void recover_top(struct input input)
{
    AUTO(stack_close) struct stack stack = {0};
    AUTO(top_map_close) struct top_map map = {0};
    AUTO_CLOSE int top = file_holding("", 0);
    struct input bits = input_take(&input, input_number(&input, 1) % 10);
    struct error err;

    MUST(top_map_open(&map, file_holding("", 0), SIZE, &err) == 0);
    patch(map.fd, PAGE_BYTES, bits.data, bits.size);

    uint64_t offset = input_number(&input, 1);
    struct input damage = input_string(&input);
    patch(map.fd, offset, damage.data, damage.size);
    if (top_recover(top, map.fd, SIZE, &err) < 0)
        return;
    MUST(stack_open_blank(&stack, SIZE, &err) == 0);
    MUST(stack_add_layer(&stack, fd_take(&top), &err) == 0);
    check_extents(&stack);
}

void fuzz_one(struct input input)
{
    AUTO(stack_close) struct stack stack = {0};
    int image = file_holding("", 0);
    struct error err;

    recover_top(input);
    MUST(ftruncate(image, SIZE) == 0 && stack_open(&stack, image, &err) == 0);
    while (input.size > 0 && stack_add_layer(&stack, make_layer(&input), &err) == 0)
        check_extents(&stack);
}
