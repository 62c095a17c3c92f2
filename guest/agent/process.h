/* Starts a command. */
#pragma once

#include "guest/agent/command.h"
#include "guest/agent/group.h"

/* A running command. The agent's ends of its streams are non-blocking, and an absent stream is
 * -1. */
struct process {
    pid_t pid;
    int pidfd;
    int input;
    int outputs[2]; /* stdout and stderr; a terminal has only the first */
    /* the terminal's slave, held open so that closing the streams causes no hangup */
    int terminal;
    int exec_errno; /* why the program could not be executed, or 0 */
};

#define PROCESS_INIT                                                  \
    {                                                                 \
        .pidfd = -1, .input = -1, .outputs = {-1, -1}, .terminal = -1 \
    }

/* Call this once, before any process is started. */
int processes_init(struct error *err);

/* Starts the command as a session leader in `group`. Only the calling thread may wait for it. If
 * its program could not be executed, `exec_errno` is set, and the process has exited with 126 or
 * 127. */
int process_start(struct process *process, const struct command *command, struct group *group,
                  struct error *err);

/* Waits for the process to exit, and returns how it ended. */
struct exit process_reap(struct process *process);

/* Returns the most that one of the outputs can hold. Read no more than that once the process has
 * exited, because a background process may keep writing. */
ssize_t process_backlog(const struct process *process, unsigned stream);

void process_resize(const struct process *process, struct window window);

/* Closes the process's stdin, and discards its output from now on. */
void process_detach(struct process *process);

void process_close(struct process *process);
