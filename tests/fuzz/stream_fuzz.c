/* Fuzzes layer streams. An input is a byte that says how many pages follow, then the stream's count
 * and runs. An accepted stream must give a layer that can be flattened and mapped. */
#include <fcntl.h>
#include <sys/mman.h>

#include "base/io.h"
#include "snapshot/flatten.h"
#include "snapshot/mapping.h"
#include "snapshot/stream.h"
#include "tests/fuzz/fuzz.h"

#define PAGES (PIECE_PAGES_MIN + 12)
#define SIZE (PAGES * PAGE_BYTES)

void fuzz_start(void)
{
    struct __attribute__((packed)) {
        uint8_t pages;
        uint64_t count;
        struct layer_run runs[3];
    } seed = {3, 3, {{0, 2, RUN_DATA}, {2, 4, RUN_ZERO}, {11, 1, RUN_DATA}}};

    fuzz_seed(&seed, sizeof seed);
    seed.runs[2].count = PIECE_PAGES_MIN;
    seed.pages = PIECE_PAGES_MIN + 2;
    fuzz_seed(&seed, sizeof seed);
}

static void use(int layer)
{
    AUTO(stack_close) struct stack stack = {0};
    int merged = file_holding("", 0);
    struct error err;

    MUST(layers_flatten((int[]){layer, layer}, 2, SIZE, merged, &err) == 0);
    MUST(stack_open_blank(&stack, SIZE, &err) == 0 && stack_add_layer(&stack, merged, &err) == 0);

    uint8_t *memory = stack_map(&stack, 2, &err);
    MUST(memory && munmap(memory, SIZE) == 0);
}

void fuzz_one(struct input input)
{
    static const uint8_t pages[SIZE];
    size_t size = input_number(&input, 1) % (PAGES + 1) * PAGE_BYTES;
    struct input head = input_take(&input, PAGE_BYTES);
    AUTO_CLOSE int layer = file_holding("", 0);
    AUTO(deferred_close) struct deferred_layer deferred = {0};
    struct layer_destination destination = {layer, .deferred = head.size % 2 ? NULL : &deferred};
    struct error err;
    int ends[2];

    MUST(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, 2 * SIZE) > 0 &&
         io_write(ends[1], head.data, head.size) == 0 && io_write(ends[1], pages, size) == 0);
    close(ends[1]);
    if (stream_receive(ends[0], destination, SIZE, 1000, &err) == 0) {
        while (deferred.left > 0)
            MUST(deferred_write_next(&deferred, &err) == 0);
        use(layer);
    }
    close(ends[0]);
}
