#pragma once

#include "sandbox/sandbox.h"
#include "sandbox/snapshot/snapshot.h"

/* Takes the snapshot from which children start. Returns for how many nanoseconds the parent was
 * paused. */
int64_t fork_freeze(dayfly_sandbox *parent, struct snapshot *snapshot, struct error *err);
