/* Starts Dayfly's other programs with posix_spawn, because a plain fork is unsafe in a caller that
 * has threads. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct spawn {
    char *const *arguments; /* the first is a path, or a name on the PATH */
    char *const *environment;
    int output; /* becomes the child's stdout and stderr; -1 for /dev/null */
    int extra;  /* becomes the child's descriptor 3; -1 for none */
};

/* Starts the child and returns its pid. The child inherits no other descriptors, and no blocked or
 * ignored signals. */
pid_t spawn_start(const struct spawn *spawn, struct error *err);

/* Waits for the child, and returns its wait status. Returns 0 if the calling program has already
 * reaped the child, or ignores SIGCHLD. */
int spawn_reap(pid_t pid);
