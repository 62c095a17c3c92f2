/* A stream of bytes that arrives in pieces, such as a request's body. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct source {
    /* Points `*data` at the next piece, which stays valid until the next call. Returns its size, or
     * 0 at the end. */
    ssize_t (*next)(struct source *source, const char **data, struct error *err);
    /* The part of the last piece that source_read has not taken yet. */
    const char *rest;
    size_t rest_size;
};

/* Copies from 1 to `size` bytes, and returns their number, or 0 at the end. */
ssize_t source_read(struct source *source, void *buffer, size_t size, struct error *err);

/* Decompresses a gzip stream. */
struct gunzip;

/* Returns NULL if there is no memory. */
struct gunzip *gunzip_open(struct source *compressed);
struct source *gunzip_source(struct gunzip *gunzip);
void gunzip_close(struct gunzip **gunzip);
