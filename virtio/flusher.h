/* Flushes a top and then its map, one engine operation at a time, so as not to block the loop. */
#pragma once

#include "snapshot/stack.h"
#include "virtio/engine.h"

/* The map's index in the engine's file table, after every file that a stack can have. */
#define FLUSHER_MAP_FILE STACK_FILES_MAX

struct flusher {
    struct operation operation;
    struct iovec piece;
};

/* Prepares the first operation. The flush covers the writes that the stack has committed so far. */
void flusher_begin(struct flusher *flusher, struct stack *stack);

/* Handles the result of the finished operation. Returns 1 if it has prepared another, 0 if the
 * flush is complete, or a negative errno value. */
int flusher_advance(struct flusher *flusher, struct stack *stack);
