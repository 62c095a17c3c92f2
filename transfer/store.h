/* A store of objects: a folder, or one in an S3 bucket. Any number of threads may use it. */
#pragma once

#include <errno.h>

#include "base/clock.h"
#include "store/location.h"

struct buffer {
    uint8_t *data;
    size_t size, capacity;
};

/* Each thread has its own connection. A zeroed one is ready for use. */
struct connection {
    void *handle;
    /* Unless it is 0, no attempt at a removal starts after this time on CLOCK_BOOTTIME, and none
     * takes longer than STORE_REQUEST_SECONDS. */
    int64_t deadline;
};

#define STORE_REQUEST_SECONDS 60
#define STORE_LOCK_LOST "its lock in the store was not renewed in time"

static inline int connection_check_deadline(const struct connection *connection, struct error *err)
{
    if (connection->deadline && clock_ns(CLOCK_BOOTTIME) >= connection->deadline)
        return error_set(err, EREMOTEIO, STORE_LOCK_LOST);
    return 0;
}

/* An entry of a listing. A folder's key ends in a slash, and it has no size or time. */
struct object {
    const char *key;
    uint64_t size;
    int64_t written; /* in seconds, by the store's clock */
};

typedef int object_fn(void *context, const struct object *object, struct error *err);

struct store_use {
    bool writes;
    bool fails_fast; /* give up within seconds on a store that does not answer */
    int cache;       /* the cache of credentials, as credentials_open takes it */
};

struct store {
    /* Opens the store. It does whatever needs root, and then drops root's privileges. */
    int (*open)(const struct location *location, struct store_use use, struct error *err);
    /* Returns 1 if the object exists, and 0 if not. */
    int (*has)(struct connection *connection, const char *key, struct error *err);
    /* Fails with ENOENT if there is no such object, and with EBADMSG if it does not fit in
     * `into`. */
    int (*get)(struct connection *connection, const char *key, struct buffer *into,
               struct error *err);
    /* The object appears whole or not at all. */
    int (*put)(struct connection *connection, const char *key, const void *data, size_t size,
               struct error *err);
    int (*remove)(struct connection *connection, const char *key, struct error *err);
    /* Visits every entry whose key starts with `prefix`, without going into deeper folders. */
    int (*list)(struct connection *connection, const char *prefix, object_fn *visit, void *context,
                struct error *err);
    void (*disconnect)(struct connection *connection);
};

extern const struct store store_in_folder, store_in_s3;
