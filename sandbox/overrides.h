/* The caller's changes to the labels and the policy that a sandbox inherits from a snapshot. */
#pragma once

#include "sandbox/dayfly.h"
#include "store/snapshot.h"

/* A zeroed struct changes nothing. */
struct overrides {
    json_t *labels, *policy;
    json_t *secrets; /* a change for grant_amend, or NULL */
    const dayfly_ceiling *ceiling;
};

/* `labels` and `egress` may be NULL. */
int overrides_read(struct overrides *overrides, const char *const *labels,
                   const struct dayfly_egress *egress, struct error *err);
void overrides_free(struct overrides *overrides);

/* Applies the overrides to the snapshot. If it has no labels or policy yet, it first gets those of
 * a new sandbox. This also sets its address pool and resolver: from the environment if that names
 * them, or else to its current ones, or else to the defaults. */
int overrides_apply(const struct overrides *overrides, struct snapshot *snapshot,
                    struct error *err);
