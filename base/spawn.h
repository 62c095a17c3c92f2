/* Starting Dayfly's other programs. A bare fork is unsafe in a caller that has threads. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

struct spawn {
    char *const *arguments; /* the first is a path, or a name on the PATH */
    char *const *environment;
    int output; /* its stdout and stderr; -1 for none */
    int extra;  /* its descriptor 3; -1 for none */
};

/* It inherits no other descriptor, no blocked signal and no ignored one. */
pid_t spawn_start(const struct spawn *spawn, struct error *err);

/* Returns its wait status; 0 if the caller's own handling of children has taken that. */
int spawn_reap(pid_t pid);
