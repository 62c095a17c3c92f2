#include "snapshot/mapping.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"

static void *map(const struct stack *stack, uint8_t *place, struct extent extent)
{
    bool zeros = extent.file == STACK_ZEROS;

    return mmap(place, extent.end - extent.start, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_NORESERVE | (place ? MAP_FIXED : 0) | (zeros ? MAP_ANONYMOUS : 0),
                zeros ? -1 : stack->files[extent.file], zeros ? 0 : (off_t)extent.start);
}

static uint64_t shortest_to_map(const struct stack *stack, size_t mappings_max)
{
    for (uint64_t shortest = PAGE_BYTES;; shortest *= 2) {
        size_t count = 0;

        for (size_t i = 0; i < stack->extent_count; i++) {
            const struct extent *extent = &stack->extents[i];

            count += extent->file != 0 && extent->end - extent->start >= shortest;
        }
        if (count <= mappings_max)
            return shortest;
    }
}

static int lay_over(const struct stack *stack, uint8_t *memory, size_t mappings_max)
{
    uint64_t shortest = shortest_to_map(stack, mappings_max);

    for (size_t i = 0; i < stack->extent_count; i++) {
        struct extent extent = stack->extents[i];
        uint64_t size = extent.end - extent.start;

        if (extent.file == 0)
            continue;
        if (size >= shortest)
            TRY(map(stack, memory + extent.start, extent) == MAP_FAILED ? -1 : 0);
        else if (extent.file == STACK_ZEROS)
            memset(memory + extent.start, 0, size);
        else
            TRY(io_pread(stack->files[extent.file], memory + extent.start, size, extent.start));
    }
    return 0;
}

uint8_t *stack_map(const struct stack *stack, size_t mappings_max, struct error *err)
{
    int image = stack->files[0] < 0 ? STACK_ZEROS : 0;
    uint8_t *memory = map(stack, NULL, (struct extent){0, stack->size, image});

    if (memory != MAP_FAILED && lay_over(stack, memory, mappings_max) == 0)
        return memory;
    error_record_errno(err, "cannot map %" PRIu64 " MiB of memory", stack->size / MIB);
    if (memory != MAP_FAILED)
        munmap(memory, stack->size);
    return NULL;
}
