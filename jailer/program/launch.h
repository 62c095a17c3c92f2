/* The jailer's last step: a process that has entered the root executes the program. */
#pragma once

#include "jailer/program/root.h"

struct launch {
    const struct options *options;
    const struct root *root;
    int null;           /* /dev/null, which the root lacks */
    int64_t started_ns; /* when the jailer started, on the monotonic clock */
    int64_t cpu_ns;     /* add this to the process's CPU clock to get the jailer's total CPU time */
};

/* Writes the PID file, drops privileges and executes the program. If the options call for a child
 * process, this returns 0 once the child has executed the program. Otherwise it returns only on
 * failure. */
int launch_program(struct launch *launch, struct error *err);
