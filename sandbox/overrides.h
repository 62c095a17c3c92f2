/* The labels and the policy that a caller wants changed from those of a snapshot. */
#pragma once

#include "sandbox/dayfly.h"
#include "store/snapshot.h"

/* A zeroed one changes nothing. */
struct overrides {
    json_t *labels, *policy;
    const dayfly_ceiling *ceiling;
};

/* `labels` and `egress` may be NULL. */
int overrides_read(struct overrides *overrides, const char *const *labels,
                   const struct dayfly_egress *egress, struct error *err);
void overrides_free(struct overrides *overrides);

/* Changes the snapshot. One that has no labels or policy yet gets those of a new sandbox. It also
 * gets the host's address pool and resolver: those that the environment names, or else the ones
 * that it has, or else the defaults. */
int overrides_apply(const struct overrides *overrides, struct snapshot *snapshot,
                    struct error *err);
