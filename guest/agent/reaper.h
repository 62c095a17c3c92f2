/* The work of PID 1's first thread: whatever commands leave behind. */
#pragma once

#include "base/error.h"

/* Before any other thread starts. */
int reaper_open(struct error *err);

/* Reaps orphans and empties pipes, for ever. */
_Noreturn void reaper_run(void);

/* Takes over an output that a background process may still hold. What comes is thrown away, so
 * that the process neither blocks nor dies of SIGPIPE. Any thread may call this. */
void reaper_adopt_output(int fd);
