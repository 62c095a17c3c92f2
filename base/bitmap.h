/* A set of page numbers. It uses memory only for the regions in which bits have been set. */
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

/* Sets each bit that is set in `other`, which must have the same size. */
void bitmap_merge(struct bitmap *bitmap, const struct bitmap *other);

/* Replaces the bits of `other` with those of `bitmap`, and clears `bitmap`. The two must have the
 * same size. */
void bitmap_hand_over(struct bitmap *bitmap, struct bitmap *other);

/* Returns the first bit after `first` that differs from it, or `end` if none does before `end`. */
uint64_t bitmap_run_end(const struct bitmap *bitmap, uint64_t first, uint64_t end);

static inline bool bitmap_test(const struct bitmap *bitmap, uint64_t bit)
{
    return bitmap->words[bit / 64] >> (bit % 64) & 1;
}
