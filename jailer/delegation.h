/* On cgroup v2, a cgroup has a controller only if each ancestor enables it for its children, and a
 * cgroup that does so may not contain processes itself. So while a sandbox's cgroup is a child of
 * its caller's cgroup, the caller's processes are moved into a leaf cgroup next to the
 * sandbox's. */
#pragma once

#include "base/error.h"

/* Enables a controller for the children of the cgroup `dir`, without moving any process. Fails with
 * EBUSY if the cgroup contains processes. */
int delegation_enable(int dir, const char *controller, struct error *err);

/* Enables a controller in every ancestor of `path`. The first `root_length` bytes of `path` are the
 * hierarchy's mount point. */
int delegation_grant(const char *path, size_t root_length, const char *controller,
                     struct error *err);

/* Call this after creating the cgroup `path`. It waits for any delegation_revoke that has not seen
 * the new cgroup, and that would otherwise remove its limits. */
void delegation_settle(const char *path);

/* Call this after removing the cgroup `path`. If it was the leaf's last sibling, this moves the
 * leaf's processes back to the parent. */
void delegation_revoke(const char *path);

/* If `path` is the leaf's path, this shortens it to that of the parent, where the processes came
 * from. */
void delegation_strip_leaf(char *path);
