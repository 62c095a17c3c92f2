#include "snapshot/mapping.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>

#include "base/io.h"

static void *map(const struct stack *stack, uint8_t *place, struct extent extent)
{
    bool zeros = extent.file == STACK_ZEROS || stack->files[extent.file] < 0;

    return mmap(place, extent.end - extent.start, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_NORESERVE | (place ? MAP_FIXED_NOREPLACE : 0) |
                    (zeros ? MAP_ANONYMOUS : 0),
                zeros ? -1 : stack->files[extent.file], zeros ? 0 : (off_t)extent.start);
}

/* Where a layer has zeros, the guest has free memory. It fills that a block at a time, so huge
 * pages waste little there. */
static int map_piece(const struct stack *stack, uint8_t *memory, struct extent piece)
{
    if (piece.start < piece.end && map(stack, memory + piece.start, piece) == MAP_FAILED)
        return -1;
    if (piece.file == STACK_ZEROS && piece.end - piece.start >= HUGE_PAGE_BYTES)
        madvise(memory + piece.start, piece.end - piece.start, MADV_HUGEPAGE);
    return 0;
}

static bool is_layered(struct extent extent, uint64_t at_least)
{
    return extent.file != 0 && extent.end - extent.start >= at_least;
}

/* Returns the size of the shortest extent that is mapped rather than copied. It is at least two
 * pages, because a single page is quicker to copy than to map. */
static uint64_t shortest_to_map(const struct stack *stack, size_t mappings_max)
{
    for (uint64_t shortest = 2 * PAGE_BYTES;; shortest *= 2) {
        size_t count = 0;

        for (size_t i = 0; i < stack->extent_count; i++)
            count += is_layered(stack->extents[i], shortest);
        if (count <= mappings_max)
            return shortest;
    }
}

/* Maps the image's pieces and the layers' extents side by side. That is cheaper than having the
 * kernel split one mapping of the image for each extent. */
static int map_pieces(const struct stack *stack, uint8_t *memory, uint64_t shortest)
{
    uint64_t done = 0;

    for (size_t i = 0; i < stack->extent_count; i++) {
        struct extent extent = stack->extents[i];

        if (is_layered(extent, shortest)) {
            TRY(map_piece(stack, memory, (struct extent){done, extent.start, 0}));
            TRY(map_piece(stack, memory, extent));
            done = extent.end;
        }
    }
    return map_piece(stack, memory, (struct extent){done, stack->size, 0});
}

static int copy_the_rest(const struct stack *stack, uint8_t *memory, uint64_t shortest)
{
    for (size_t i = 0; i < stack->extent_count; i++) {
        struct extent extent = stack->extents[i];
        uint64_t size = extent.end - extent.start;

        if (extent.file == 0 || size >= shortest)
            continue;
        if (extent.file == STACK_ZEROS)
            memset(memory + extent.start, 0, size);
        else
            TRY(io_pread(stack->files[extent.file], memory + extent.start, size, extent.start));
    }
    return 0;
}

static int lay_over(const struct stack *stack, uint8_t *memory, size_t mappings_max)
{
    uint64_t shortest = shortest_to_map(stack, mappings_max);

    TRY(map_pieces(stack, memory, shortest));
    return copy_the_rest(stack, memory, shortest);
}

/* Returns an unused range of addresses. It is aligned, because KVM can use a huge page only where
 * the guest's address and ours have the same offset in it. */
static uint8_t *find_room(uint64_t size)
{
    uint8_t *room = mmap(NULL, size + HUGE_PAGE_BYTES, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (room == MAP_FAILED || munmap(room, size + HUGE_PAGE_BYTES) < 0)
        return MAP_FAILED;
    return room + -(uintptr_t)room % HUGE_PAGE_BYTES;
}

uint8_t *stack_map(const struct stack *stack, size_t mappings_max, struct error *err)
{
    bool has_layers = stack->file_count > 1;
    uint8_t *memory =
        has_layers ? find_room(stack->size) : map(stack, NULL, (struct extent){0, stack->size, 0});

    if (memory != MAP_FAILED && (!has_layers || lay_over(stack, memory, mappings_max) == 0))
        return memory;
    error_record_errno(err, "cannot map %" PRIu64 " MiB of memory", stack->size / MIB);
    if (memory != MAP_FAILED)
        munmap(memory, stack->size);
    return NULL;
}
