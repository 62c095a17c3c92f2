#include "base/bitmap.h"

#include <sys/mman.h>

static size_t bytes_for(uint64_t bits)
{
    return (bits / 64 + 1) * sizeof(uint64_t);
}

int bitmap_open(struct bitmap *bitmap, uint64_t bits, struct error *err)
{
    void *words = mmap(NULL, bytes_for(bits), PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (words == MAP_FAILED)
        return error_errno(err, "cannot allocate a bitmap");
    *bitmap = (struct bitmap){.words = words, .bits = bits};
    return 0;
}

void bitmap_close(struct bitmap *bitmap)
{
    if (bitmap->words)
        munmap(bitmap->words, bytes_for(bitmap->bits));
    *bitmap = (struct bitmap){0};
}

/* Returns a mask of the bits of [first, end) that lie in the same word as `first`. */
static uint64_t mask_from(uint64_t first, uint64_t end)
{
    return UINT64_MAX >> (64 - MIN(end - first, 64 - first % 64)) << (first % 64);
}

void bitmap_set(struct bitmap *bitmap, uint64_t first, uint64_t end)
{
    for (; first < end; first = ALIGN_DOWN(first, 64) + 64)
        bitmap->words[first / 64] |= mask_from(first, end);
}

void bitmap_clear(struct bitmap *bitmap, uint64_t first, uint64_t end)
{
    for (; first < end; first = ALIGN_DOWN(first, 64) + 64) {
        if (bitmap->words[first / 64])
            bitmap->words[first / 64] &= ~mask_from(first, end);
    }
}

void bitmap_merge(struct bitmap *bitmap, const struct bitmap *other)
{
    for (uint64_t i = 0, words = howmany(other->bits, 64); i < words; i++) {
        if (other->words[i])
            bitmap->words[i] |= other->words[i];
    }
}

void bitmap_hand_over(struct bitmap *bitmap, struct bitmap *other)
{
    uint64_t *spare = other->words;

    other->words = bitmap->words;
    bitmap->words = spare;
    madvise(spare, bytes_for(bitmap->bits), MADV_DONTNEED);
}

uint64_t bitmap_run_end(const struct bitmap *bitmap, uint64_t first, uint64_t end)
{
    uint64_t flip = bitmap_test(bitmap, first) ? UINT64_MAX : 0;

    for (uint64_t bit = first; bit < end; bit = ALIGN_DOWN(bit, 64) + 64) {
        uint64_t different = (bitmap->words[bit / 64] ^ flip) >> (bit % 64);

        if (different)
            return MIN(end, bit + (uint64_t)__builtin_ctzll(different));
    }
    return end;
}
