/* Runs a disk's reads, writes and flushes: concurrently on io_uring, or else one at a time. */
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

/* An operation and its buffers must stay in place until engine_collect returns it. */
struct operation {
    enum operation_kind kind;
    unsigned file; /* an index into the engine's files */
    uint64_t offset;
    struct buffers buffers;
    ssize_t result; /* the bytes moved, which may be too few, or a negative errno value */
};

struct engine {
    const int *files;
    bool has_ring;
    struct io_uring ring;
    unsigned on_ring; /* operations started on the ring and not yet collected */
    int64_t writes_are_slow_until;
    struct operation *finished[ENGINE_DEPTH]; /* operations that ran without the ring */
    unsigned finished_count;
};

/* Initializes an engine that uses plain system calls. It borrows `files`. */
void engine_init(struct engine *engine, const int *files);

/* Switches to an io_uring. Its operations bypass seccomp, so the ring is restricted to reads,
 * writes and syncs on the engine's files. After a failure, the engine works as before. */
int engine_use_ring(struct engine *engine, unsigned file_count, struct error *err);

/* Creates a restricted ring for the next engine_use_ring to take. Call it just before the process
 * loses the right to create rings. If this fails, that engine_use_ring fails too. */
void engine_make_spare_ring(void);

/* Registers the changed files with the ring. No operation may be in flight. After a failure, the
 * caller must call engine_close. */
int engine_update_files(struct engine *engine, unsigned file_count, struct error *err);

/* Closes the ring. The engine then uses plain system calls again. */
void engine_close(struct engine *engine);

/* Returns a descriptor that is readable while the ring has completions, or -1 without a ring. */
int engine_fd(const struct engine *engine);

/* Starts an operation. Even with a ring, a small read or write runs synchronously unless it is
 * likely to block. */
void engine_start(struct engine *engine, struct operation *operation);

/* Submits the operations that were started, and returns a finished one or NULL. With `wait`, it
 * blocks until one finishes, so at least one must be in flight. */
struct operation *engine_collect(struct engine *engine, bool wait);
