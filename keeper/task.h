/* Long work on files, in a child process, so that the keeper goes on answering. */
#pragma once

#include "base/loop.h"
#include "base/socket.h"

struct keeper;

/* A zeroed one is idle. */
struct task {
    struct keeper *keeper;
    /* In the child, which has only the descriptors that task_start was given. */
    int (*work)(struct keeper *keeper, struct error *err);
    /* In the keeper, afterwards. `failure` is NULL for success. */
    void (*done)(struct keeper *keeper, const struct error *failure);
    pid_t pid;
    struct watch report;
};

/* `keeper`, `work` and `done` must be set. The child dies with the keeper. */
int task_start(struct task *task, struct fd_list needed, struct error *err);

/* Kills it, if it runs. `done` is not called. */
void task_cancel(struct task *task);
