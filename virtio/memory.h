/* The guest's RAM as devices see it. */
#pragma once

#include "base/bitmap.h"

/* RAM stops at the hole, which is kept for devices, and goes on above it. */
#define MEMORY_HOLE_START (3 * GIB)
#define MEMORY_HOLE_END (4 * GIB)

/* Memory goes back to the host in aligned pieces of this size, as KVM's log forgets it. */
#define DISCARD_UNIT (64 * PAGE_BYTES)

#define HUGE_PAGE_BYTES (2 * MIB)

struct guest_memory {
    uint8_t *host; /* one range, without the hole, as in a memory image */
    uint64_t size;
    bool huge; /* in pages of HUGE_PAGE_BYTES */

    /* While changes are tracked. The numbers are of pages of `host`. */
    struct bitmap dirty; /* handed out for writing, which KVM's log misses */
    void (*on_discard)(struct guest_memory *memory, uint64_t first, uint64_t end);
};

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
};

/* The only way from a guest's address to a pointer. NULL unless the whole range is RAM. */
void *memory_translate(struct guest_memory *memory, uint64_t address, uint64_t length,
                       enum access access);

/* Notes a write through a pointer that memory_translate gave out earlier. */
void memory_mark(struct guest_memory *memory, const volatile void *data, uint64_t length);

/* Gives the host back the whole units in a translated range. They then hold zeros or older bytes
 * of the guest's own, since a private mapping falls back to its file. */
void memory_discard(struct guest_memory *memory, const void *data, uint64_t length);

/* The same for each whole page, however few. The tracking of changes is not told. */
void memory_release(struct guest_memory *memory, const void *data, uint64_t length);

static inline uint64_t memory_page_size(const struct guest_memory *memory)
{
    return memory->huge ? HUGE_PAGE_BYTES : PAGE_BYTES;
}

/* How much of the RAM lies below the hole. */
static inline uint64_t memory_low_size(const struct guest_memory *memory)
{
    return MIN(memory->size, MEMORY_HOLE_START);
}
