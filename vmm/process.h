/* The VMM as a process: its signals, its descriptors and its exit statuses. */
#pragma once

/* Firecracker's. */
#define EXIT_BAD_CONFIGURATION 152
#define EXIT_BAD_ARGUMENTS 153

/* Before any thread starts. */
void process_prepare(void);

/* What a full pipe or socket cannot take is then dropped: some orchestrators never read theirs. */
void process_never_wait_for_stdout(void);
