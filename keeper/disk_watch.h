/* Follows whether the guest's writes wait for room on the host's disk, and marks the sandbox's
 * folder while they do. */
#pragma once

#include <stdbool.h>

#include "base/loop.h"

struct keeper;

struct disk_watch {
    struct watch event; /* the VMM keeps it readable while writes wait */
    struct alarm recheck;
    bool full;
};

/* Returns the descriptor for the VMM's --disk-full-event. The keeper still owns it. */
int disk_watch_open(struct keeper *keeper, struct error *err);
