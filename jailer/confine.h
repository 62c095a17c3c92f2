/* The steps that confine a process, in the order in which every jail takes them. They act on the
 * calling process, which must be single-threaded. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"

struct resource_limit {
    const char *name;
    int resource;
    rlim_t value;
};

/* Stops later mounts from propagating to the host. Call it in a new mount namespace. `propagation`
 * is MS_SLAVE if the host's mounts should still propagate into the jail, and otherwise
 * MS_PRIVATE. */
int confine_mounts(unsigned long propagation, struct error *err);

/* Makes the working directory the root, and detaches the old root. The directory must be a mount
 * point. */
int confine_root(struct error *err);

/* Sets both the soft and the hard limits. */
int confine_resources(const struct resource_limit *limits, size_t count, struct error *err);

/* Switches to `uid` and `gid`, and drops all other groups, all capabilities and any way to regain
 * them. This holds for uid 0 too. */
int confine_user(uid_t uid, gid_t gid, struct error *err);

/* Calls confine_user with a uid that owns nothing and that no other process has. It is for a helper
 * that needs the host's network, resolver and certificates. */
int confine_as_unique_user(struct error *err);
