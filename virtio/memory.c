#include "virtio/memory.h"

#include <sys/mman.h>

void *memory_translate(struct guest_memory *memory, uint64_t address, uint64_t length,
                       enum access access)
{
    bool high = address >= MEMORY_HOLE_END;
    uint64_t offset = high ? address - (MEMORY_HOLE_END - MEMORY_HOLE_START) : address;
    uint64_t limit = high ? memory->size : memory_low_size(memory);

    if (offset >= limit || length > limit - offset)
        return NULL;
    if (access == ACCESS_WRITE)
        memory_mark(memory, memory->host + offset, length);
    return memory->host + offset;
}

void memory_mark(struct guest_memory *memory, const volatile void *data, uint64_t length)
{
    uint64_t offset = (uintptr_t)data - (uintptr_t)memory->host;

    if (memory->dirty.words)
        bitmap_set(&memory->dirty, offset / PAGE_BYTES, howmany(offset + length, PAGE_BYTES));
}

struct span {
    uint64_t start, end;
};

/* Frees the whole units in the range. Returns the offsets of the freed span, which may be empty. */
static struct span give_back(struct guest_memory *memory, const void *data, uint64_t length,
                             uint64_t unit)
{
    uint64_t offset = (uintptr_t)data - (uintptr_t)memory->host;
    struct span span = {ALIGN_UP(offset, unit), ALIGN_DOWN(offset + length, unit)};

    if (span.start >= span.end ||
        madvise(memory->host + span.start, span.end - span.start, MADV_DONTNEED) < 0)
        return (struct span){0};
    return span;
}

void memory_discard(struct guest_memory *memory, const void *data, uint64_t length)
{
    struct span span = give_back(memory, data, length, MAX(DISCARD_UNIT, memory_page_size(memory)));

    if (span.end > 0 && memory->on_discard)
        memory->on_discard(memory, span.start / PAGE_BYTES, span.end / PAGE_BYTES);
}

void memory_release(struct guest_memory *memory, const void *data, uint64_t length)
{
    give_back(memory, data, length, memory_page_size(memory));
}
