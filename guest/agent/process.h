/* Starts a command. */
#pragma once

#include "guest/agent/command.h"
#include "guest/agent/group.h"

/* Our ends of its streams do not block. An absent one is -1. */
struct process {
    pid_t pid;
    int pidfd;
    int input;
    int outputs[2]; /* stdout and stderr; a terminal has only the first */
    int terminal;   /* its own end, held so that closing its streams does not hang it up */
    int exec_errno; /* why the program could not be executed, or 0 */
};

#define PROCESS_INIT                                                  \
    {                                                                 \
        .pidfd = -1, .input = -1, .outputs = {-1, -1}, .terminal = -1 \
    }

/* Once, before any is started. */
int processes_init(struct error *err);

/* The process leads a session, inside `group`. It is this thread's to wait for. If its program
 * could not be executed, it has exited with 126 or 127. */
int process_start(struct process *process, const struct command *command, struct group *group,
                  struct error *err);

/* Waits for it to end. */
struct exit process_reap(struct process *process);

/* Ends its input, and has its output thrown away from now on. */
void process_detach(struct process *process);

void process_close(struct process *process);
