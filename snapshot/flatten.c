#include "snapshot/flatten.h"

#include <fcntl.h>

#include "base/file.h"
#include "snapshot/layer.h"
#include "snapshot/stack.h"

/* A hole shorter than this stays inside its data run, so that it does not fragment the index. */
#define ZERO_RUN_MIN (64 * PAGE_BYTES)

/* Caches the range of data that was last found in a file, since many extents can lie within it. */
struct stretch {
    uint64_t start, end;
};

/* Sets `data` to the first range of data pages at or after `start`. `start` must not decrease
 * between calls. */
static void find_data(int fd, struct stretch *data, uint64_t start)
{
    if (start < data->end)
        return;
    data->start = start;
    if (!file_find_data(fd, LAYER_SIZE_MAX, &data->start, &data->end))
        data->start = data->end = LAYER_SIZE_MAX;
    *data = (struct stretch){ALIGN_DOWN(data->start, PAGE_BYTES), ALIGN_UP(data->end, PAGE_BYTES)};
}

static int add_run(struct layer_index *index, uint64_t start, uint64_t end, enum run_kind kind,
                   struct error *err)
{
    if (start == end)
        return 0;
    return layer_index_append(index, start / PAGE_BYTES, (end - start) / PAGE_BYTES, kind, err);
}

/* Copies one extent into the merged layer. Discarded pages are holes in the source layer, and they
 * take no space in the merged one either. */
static int copy_extent(int from, struct stretch *data, struct extent extent, int to,
                       struct layer_index *index, struct error *err)
{
    for (uint64_t hole = extent.start; hole < extent.end; hole = data->end) {
        find_data(from, data, hole);

        uint64_t start = MIN(MAX(hole, data->start), extent.end), end = MIN(data->end, extent.end);
        TRY(add_run(index, hole, start, start - hole < ZERO_RUN_MIN ? RUN_DATA : RUN_ZERO, err));
        TRY(add_run(index, start, end, RUN_DATA, err));
        TRY(file_copy_range(from, to, start, end, err));
    }
    return 0;
}

int layers_flatten(const int *layers, size_t count, uint64_t size, int merged, struct error *err)
{
    AUTO(layer_index_free) struct layer_index index = {.size = size};
    AUTO(stack_close) struct stack stack = {0};
    struct stretch found[STACK_FILES_MAX] = {0};

    TRY(stack_open_blank(&stack, size, err));
    for (size_t i = 0; i < count; i++)
        TRY(stack_add_layer(&stack, fcntl(layers[i], F_DUPFD_CLOEXEC, 0), err));

    for (size_t i = 0; i < stack.extent_count; i++) {
        struct extent extent = stack.extents[i];

        extent.end = ALIGN_UP(extent.end, PAGE_BYTES);
        if (extent.file == STACK_ZEROS)
            TRY(add_run(&index, extent.start, extent.end, RUN_ZERO, err));
        else if (extent.file != 0)
            TRY(copy_extent(stack.files[extent.file], &found[extent.file], extent, merged, &index,
                            err));
    }
    return layer_write_index(merged, &index, err);
}
