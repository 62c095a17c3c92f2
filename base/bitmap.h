/* A set of page numbers. It costs memory only where bits are set. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct bitmap {
    uint64_t *words;
    uint64_t bits;
};

int bitmap_open(struct bitmap *bitmap, uint64_t bits, struct error *err);
void bitmap_close(struct bitmap *bitmap);

/* Ranges are [first, end), and must lie inside the bitmap. */
void bitmap_set(struct bitmap *bitmap, uint64_t first, uint64_t end);
void bitmap_clear(struct bitmap *bitmap, uint64_t first, uint64_t end);

/* Sets each bit that `other`, of the same size, has set. */
void bitmap_merge(struct bitmap *bitmap, const struct bitmap *other);

/* Moves the bits into `other`, of the same size, in place of its own, and leaves none set. */
void bitmap_hand_over(struct bitmap *bitmap, struct bitmap *other);

/* Where the run of bits equal to bit `first` stops; at `end` at the latest. */
uint64_t bitmap_run_end(const struct bitmap *bitmap, uint64_t first, uint64_t end);

static inline bool bitmap_test(const struct bitmap *bitmap, uint64_t bit)
{
    return bitmap->words[bit / 64] >> (bit % 64) & 1;
}
