/* The guest's RAM as devices see it. */
#pragma once

#include "base/bitmap.h"

/* RAM stops at the hole, which is kept for devices, and goes on above it. */
#define MEMORY_HOLE_START (3 * GIB)
#define MEMORY_HOLE_END (4 * GIB)

struct guest_memory {
    uint8_t *host; /* one mapping, without the hole, as in a memory image */
    uint64_t size;
    struct bitmap dirty; /* if opened: pages of `host` handed out for writing, which KVM misses */
};

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
};

/* The only way from a guest's address to a pointer. NULL unless the whole range is RAM. */
void *memory_translate(struct guest_memory *memory, uint64_t address, uint64_t length,
                       enum access access);

/* How much of the RAM lies below the hole. */
static inline uint64_t memory_low_size(const struct guest_memory *memory)
{
    return MIN(memory->size, MEMORY_HOLE_START);
}
