/* A store of objects: a folder, or one in an S3 bucket. Any number of threads may use it. */
#pragma once

#include "sandbox/transfer/location.h"

struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

/* Each thread's own. A zeroed one is ready for use. */
struct line {
    void *connection;
};

struct store {
    /* Does whatever needs root, and then gives root up. */
    int (*open)(const struct location *location, bool writes, struct error *err);
    /* 1 or 0. */
    int (*has)(struct line *line, const char *key, struct error *err);
    /* ENOENT if there is no such object, and EBADMSG if it does not fit. */
    int (*get)(struct line *line, const char *key, struct buffer *into, struct error *err);
    /* The object appears whole or not at all. */
    int (*put)(struct line *line, const char *key, const void *data, size_t size,
               struct error *err);
    int (*remove)(struct line *line, const char *key, struct error *err);
};

extern const struct store store_in_folder, store_in_s3;
