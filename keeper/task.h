/* Runs long work on files in a child process, so that the keeper can go on answering clients. */
#pragma once

#include "base/loop.h"
#include "base/socket.h"

struct keeper;

/* A zeroed task is idle. */
struct task {
    struct keeper *keeper;
    /* Runs in the child, which has only the descriptors that task_start was given. */
    int (*work)(struct keeper *keeper, struct error *err);
    /* Runs in the keeper once the child has exited. `failure` is NULL after a success. */
    void (*done)(struct keeper *keeper, const struct error *failure);
    pid_t pid;
    struct watch report;
};

/* Forks the child, which dies with the keeper. Set `keeper`, `work` and `done` first. */
int task_start(struct task *task, struct fd_list needed, struct error *err);

/* Kills the task, if it is running, and does not call `done`. */
void task_cancel(struct task *task);
