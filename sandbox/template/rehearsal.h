/* Learns a bake's working set, from a sandbox that wakes and runs a first command. */
#pragma once

#include "sandbox/api.h"
#include "store/snapshot.h"

/* Writes the bake's state into the empty file `state`, with the working set if there is one to be
 * had. A store that is all in memory cannot show what was read. */
int rehearsal_run(const struct snapshot *bake, int state, const struct progress *progress,
                  struct error *err);
