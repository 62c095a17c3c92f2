/* Runs a disk's reads, writes and flushes: many at once on io_uring, or one by one without it. */
#pragma once

#include <liburing.h>

#include "base/error.h"
#include "virtio/buffers.h"

/* The most operations that may be started and not yet collected. */
#define ENGINE_DEPTH 64
#define ENGINE_FILES_MAX 67

enum operation_kind {
    OPERATION_READ,
    OPERATION_WRITE,
    OPERATION_FLUSH,
};

/* It and its buffers must stay in place until it is collected. */
struct operation {
    enum operation_kind kind;
    unsigned file; /* an index into the engine's files */
    uint64_t offset;
    struct buffers buffers;
    ssize_t result; /* bytes moved, perhaps too few, or a negative errno value */
};

struct engine {
    const int *files;
    bool has_ring;
    struct io_uring ring;
    unsigned on_ring; /* started, and not yet collected */
    int64_t writes_are_slow_until;
    struct operation *finished[ENGINE_DEPTH]; /* without the ring */
    unsigned finished_count;
};

/* Borrows `files`. The engine starts with plain system calls. */
void engine_init(struct engine *engine, const int *files);

/* Moves to a ring that can do only these operations, on only these files: io_uring's operations
 * do not pass through seccomp. After a failure the engine works as before. */
int engine_use_ring(struct engine *engine, unsigned file_count, struct error *err);

/* Makes a restricted ring for the next engine_use_ring, in a process that is about to lose the
 * right to make any. If this fails, so does that call. */
void engine_make_spare_ring(void);

/* Tells the ring that the files have changed, with no operation in flight. After a failure it must
 * be closed. */
int engine_update_files(struct engine *engine, unsigned file_count, struct error *err);

/* Goes back to plain system calls. */
void engine_close(struct engine *engine);

/* Readable while operations wait to be collected; -1 without a ring. */
int engine_fd(const struct engine *engine);

/* Even with a ring, this runs a small read or write at once, unless the host seems slow. */
void engine_start(struct engine *engine, struct operation *operation);

/* Submits what was started, and returns a finished operation or NULL. With `wait`, one must be in
 * flight, and the call blocks for it. */
struct operation *engine_collect(struct engine *engine, bool wait);
