/* A list of guest buffers, consumed from the front. The guest can change their bytes at any time,
 * so anything that is checked must be copied out first. */
#pragma once

#include <stdbool.h>
#include <sys/uio.h>

#include "base/macros.h"

struct buffers {
    struct iovec *parts;
    unsigned count;
    uint64_t size;
};

/* Each of these four functions consumes `size` bytes, or returns false and consumes nothing. */
bool buffers_read(struct buffers *buffers, void *out, size_t size);
bool buffers_write(struct buffers *buffers, const void *data, size_t size);
bool buffers_zero(struct buffers *buffers, size_t size);
bool buffers_skip(struct buffers *buffers, size_t size);

/* Truncates the list to at most `size` bytes. */
void buffers_limit(struct buffers *buffers, uint64_t size);

/* Returns the first `size` bytes as a separate list, without consuming them. The list is stored in
 * `parts`, which must have room for all of its entries. */
struct buffers buffers_front(const struct buffers *buffers, uint64_t size, struct iovec *parts);
