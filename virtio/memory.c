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

void memory_discard(struct guest_memory *memory, const void *data, uint64_t length)
{
    uint64_t offset = (uintptr_t)data - (uintptr_t)memory->host;
    uint64_t start = ALIGN_UP(offset, DISCARD_UNIT);
    uint64_t end = ALIGN_DOWN(offset + length, DISCARD_UNIT);

    if (start < end && madvise(memory->host + start, end - start, MADV_DONTNEED) == 0 &&
        memory->on_discard)
        memory->on_discard(memory, start / PAGE_BYTES, end / PAGE_BYTES);
}
