#include "snapshot/flatten.h"

#include <fcntl.h>

#include "base/file.h"
#include "snapshot/layer.h"
#include "snapshot/stack.h"

int layers_flatten(const int *layers, size_t count, uint64_t size, int merged, struct error *err)
{
    AUTO(layer_index_free) struct layer_index index = {.size = size};
    AUTO(stack_close) struct stack stack = {0};

    TRY(stack_open_blank(&stack, size, err));
    for (size_t i = 0; i < count; i++)
        TRY(stack_add_layer(&stack, fcntl(layers[i], F_DUPFD_CLOEXEC, 0), err));

    for (size_t i = 0; i < stack.extent_count; i++) {
        struct extent extent = stack.extents[i];
        uint64_t first = extent.start / PAGE_BYTES, end = howmany(extent.end, PAGE_BYTES);

        if (extent.file == 0)
            continue;
        TRY(layer_index_append(&index, first, end - first,
                               extent.file == STACK_ZEROS ? RUN_ZERO : RUN_DATA, err));
        if (extent.file != STACK_ZEROS)
            TRY(file_copy_range(stack.files[extent.file], merged, extent.start, end * PAGE_BYTES,
                                err));
    }
    return layer_write_index(merged, &index, err);
}
