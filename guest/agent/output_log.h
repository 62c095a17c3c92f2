/* The latest output of a started process. Its stdout and stderr are kept in the order in which they
 * came, and an offset counts the bytes of both since the process began. */
#pragma once

#include "base/bitmap.h"

struct output_log {
    uint8_t *ring;           /* of OUTPUT_KEPT bytes */
    struct bitmap is_stderr; /* a bit for each byte of the ring */
    uint64_t start, end;     /* the offsets of what is kept */
};

int output_log_open(struct output_log *log, struct error *err);

/* Frees the output. The log then still knows how much there was, but cannot be appended to. */
void output_log_close(struct output_log *log);

void output_log_append(struct output_log *log, bool is_stderr, const uint8_t *data, size_t size);

/* Copies up to `size` bytes of one stream, from an offset that is kept. Returns their number. */
size_t output_log_read(const struct output_log *log, uint64_t offset, bool *is_stderr,
                       uint8_t *data, size_t size);
