/* Keeps a sandbox's stacks shallow, by a task that no caller waits for. */
#pragma once

#include "keeper/task.h"

/* How many layers call for it. Each child of a fork would make its own copy of the same layers, so
 * a child leaves it to its parent unless it is in a long line of forks. */
enum flatten_depth {
    FLATTEN_AFTER_CAPTURE = 8,
    FLATTEN_AT_START = 24,
};

struct flattening {
    struct task task;
    enum flatten_depth depth;
    struct fd_list *stack; /* the one that the task works on */
    size_t first, count;   /* of its files */
    int merged;
    struct error failure; /* of the last task; its code is 0 if there was none */
};

/* Starts the task if a stack is that deep or the guest has deleted much of what its layers hold,
 * and if no task runs and the store has room. */
void flattening_consider(struct keeper *keeper, enum flatten_depth depth);

/* Fails if a stack cannot take another layer: with EINPROGRESS while that is being put right. */
int flattening_make_room(struct keeper *keeper, struct error *err);
