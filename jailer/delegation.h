/* On cgroup v2, a cgroup has a controller only if each ancestor hands it down, and a cgroup that
 * hands one down may hold no process itself. So while a sandbox sits under its caller's cgroup,
 * that cgroup's own processes wait in a leaf beside it. */
#pragma once

#include "base/error.h"

/* Has the one cgroup `dir` hand a controller down, and moves nothing. EBUSY if it has processes. */
int delegation_enable(int dir, const char *controller, struct error *err);

/* Hands a controller down to `path`, whose first `root_length` bytes name the mount. */
int delegation_grant(const char *path, size_t root_length, const char *controller,
                     struct error *err);

/* After `path` was made: waits out a revoke that has not seen it, and would take its limits. */
void delegation_settle(const char *path);

/* After `path` was removed: if it was the last beside the leaf, the processes move back. */
void delegation_revoke(const char *path);

/* Turns the leaf's path into that of the cgroup that it stands for. */
void delegation_strip_leaf(char *path);
