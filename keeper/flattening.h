/* Keeps a sandbox's stacks shallow by merging layers in a background task. */
#pragma once

#include "keeper/task.h"

/* The number of layers at which a stack is merged. Each child of a fork would make its own copy of
 * the same layers, so a child leaves merging to its parent unless it is in a long line of forks. */
enum flatten_depth {
    FLATTEN_AFTER_CAPTURE = 8,
    FLATTEN_AT_START = 24,
};

struct flattening {
    struct task task;
    enum flatten_depth depth;
    struct fd_list *stack; /* the stack that the task works on */
    size_t first, count;   /* the range of that stack's files to merge */
    int merged;
    struct error failure; /* why the last task failed; its code is 0 if it did not */
};

/* Starts a merge if a stack has `depth` layers, or if the guest has deleted much of what its layers
 * hold. It does nothing while a task runs, or if the store lacks room. */
void flattening_consider(struct keeper *keeper, enum flatten_depth depth);

/* Fails if a stack cannot take another layer. The code is EINPROGRESS while a merge is making
 * room. */
int flattening_make_room(struct keeper *keeper, struct error *err);

/* Abandons a merge that is under way. */
void flattening_cancel(struct keeper *keeper);
