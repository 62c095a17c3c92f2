/* The guest's RAM as devices see it. */
#pragma once

#include "base/bitmap.h"

/* This range of guest addresses is reserved for devices. RAM continues above it. */
#define MEMORY_HOLE_START (3 * GIB)
#define MEMORY_HOLE_END (4 * GIB)

/* Memory is returned to the host in aligned pieces of this size, which is the unit in which KVM's
 * dirty log is cleared. */
#define DISCARD_UNIT (64 * PAGE_BYTES)

struct guest_memory {
    uint8_t *host; /* one contiguous mapping without the hole, laid out like a memory image */
    uint64_t size;
    bool huge; /* whether it uses pages of HUGE_PAGE_BYTES */

    /* The next two are set only while changes are tracked. Page numbers count from `host`. */
    struct bitmap dirty; /* pages translated for writing, which KVM's dirty log misses */
    void (*on_discard)(struct guest_memory *memory, uint64_t first, uint64_t end);
};

enum access {
    ACCESS_READ,
    ACCESS_WRITE,
};

/* Converts a guest address to a pointer, and is the only way to do so. Returns NULL unless the
 * whole range is RAM. */
void *memory_translate(struct guest_memory *memory, uint64_t address, uint64_t length,
                       enum access access);

/* Marks pages as dirty, for a write through a pointer that memory_translate returned earlier. */
void memory_mark(struct guest_memory *memory, const volatile void *data, uint64_t length);

/* Returns to the host each whole DISCARD_UNIT, or huge page, in a translated range. Those pages
 * then hold zeros or older data of the same guest, because a private mapping falls back to its
 * file. */
void memory_discard(struct guest_memory *memory, const void *data, uint64_t length);

/* Returns to the host each whole page in a translated range, however short. Unlike memory_discard,
 * it does not call `on_discard`. */
void memory_release(struct guest_memory *memory, const void *data, uint64_t length);

static inline uint64_t memory_page_size(const struct guest_memory *memory)
{
    return memory->huge ? HUGE_PAGE_BYTES : PAGE_BYTES;
}

/* Returns the size of the RAM that lies below the hole. */
static inline uint64_t memory_low_size(const struct guest_memory *memory)
{
    return MIN(memory->size, MEMORY_HOLE_START);
}
