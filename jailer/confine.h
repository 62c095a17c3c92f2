/* The steps that every jail takes, in this order, on the calling process. It has one thread. */
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/error.h"

struct resource_limit {
    const char *name;
    int resource;
    rlim_t value;
};

/* In a new mount namespace: no mount made from now on reaches the host. `propagation` is MS_SLAVE
 * if the host's mounts are still to arrive, or MS_PRIVATE. */
int confine_mounts(unsigned long propagation, struct error *err);

/* The working directory, which must be a mount, becomes the root. The old root is gone. */
int confine_root(struct error *err);

/* Sets both the soft and the hard limits. */
int confine_resources(const struct resource_limit *limits, size_t count, struct error *err);

/* Leaves no other group, no capability, and no way to gain one: for user 0 as well. */
int confine_user(uid_t uid, gid_t gid, struct error *err);

/* The same, as a user that owns nothing and that no other process is. For a helper that needs the
 * host's network, resolver and certificates. */
int confine_as_stranger(struct error *err);
