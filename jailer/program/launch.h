/* The last step: from a process inside the root to the running program. */
#pragma once

#include "jailer/program/root.h"

struct launch {
    const struct options *options;
    const struct root *root;
    int null;           /* /dev/null, which the root lacks */
    int64_t started_ns; /* when the jailer did, on the monotonic clock */
    int64_t cpu_ns;     /* added to this process's CPU clock, gives what the jailer has used */
};

/* Writes the PID file, gives up privileges and executes the program. If the options call for
 * another process, this returns 0 once that one has executed it. Otherwise it only returns -1. */
int launch_program(struct launch *launch, struct error *err);
