/* Sets up the VMM's process: its signals, its descriptors and its exit statuses. */
#pragma once

/* These are the exit statuses that Firecracker uses. */
#define EXIT_BAD_CONFIGURATION 152
#define EXIT_BAD_ARGUMENTS 153

/* Sets up signal handling and grows the descriptor table. Call it before starting any thread. */
void process_prepare(void);

/* Makes stdout non-blocking if it is a pipe or a socket, so that output is dropped when it is full.
 * Some orchestrators never read it. */
void process_never_wait_for_stdout(void);
