#include "virtio/memory.h"

void *memory_translate(struct guest_memory *memory, uint64_t address, uint64_t length,
                       enum access access)
{
    bool high = address >= MEMORY_HOLE_END;
    uint64_t offset = high ? address - (MEMORY_HOLE_END - MEMORY_HOLE_START) : address;
    uint64_t limit = high ? memory->size : memory_low_size(memory);

    if (offset >= limit || length > limit - offset)
        return NULL;
    if (access == ACCESS_WRITE && memory->dirty.words)
        bitmap_set(&memory->dirty, offset / PAGE_BYTES, howmany(offset + length, PAGE_BYTES));
    return memory->host + offset;
}
