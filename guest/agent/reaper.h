/* The reaper runs on the main thread of PID 1, and cleans up whatever commands leave behind. */
#pragma once

#include "base/error.h"

/* Call this before starting any other thread, so that all threads block SIGCHLD. */
int reaper_open(struct error *err);

/* Reaps orphaned processes and drains adopted outputs, forever. */
_Noreturn void reaper_run(void);

/* Takes ownership of an output that a background process may still write to. The reaper discards
 * the data, so that the process neither blocks nor dies of SIGPIPE. Any thread may call this. */
void reaper_adopt_output(int fd);
