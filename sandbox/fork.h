#pragma once

#include "sandbox/sandbox.h"
#include "store/snapshot.h"

/* Takes the snapshot from which children start. Returns for how many nanoseconds the parent was
 * paused. */
int64_t fork_freeze(dayfly_sandbox *parent, struct snapshot *snapshot, struct error *err);

/* The rest of a fork, which changes the snapshot's labels and policy. `children` starts as NULLs.
 */
int fork_from(struct snapshot *from, const struct dayfly_fork_options *options,
              dayfly_sandbox **children, size_t count, struct error *err);
