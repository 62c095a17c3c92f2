/* Sets up the VMM's process: its signals, its descriptors and its exit statuses. */
#pragma once

#include <pthread.h>

#include "base/error.h"

/* These are the exit statuses that Firecracker uses. */
#define EXIT_BAD_CONFIGURATION 152
#define EXIT_BAD_ARGUMENTS 153

/* Sets up signal handling and grows the descriptor table. Call it before starting any thread. */
void process_prepare(void);

/* Makes stdout non-blocking if it is a pipe or a socket, so that output is dropped when it is full.
 * Some orchestrators never read it. */
void process_never_wait_for_stdout(void);

/* Starts a thread that takes no signal but `signal`, which may be 0. The handlers of the others
 * make system calls that only the main thread may make. */
int process_start_thread(pthread_t *thread, void *(*run)(void *), void *argument, int signal,
                         struct error *err);
