/* The labels and the policy that a caller wants changed from those of a snapshot. */
#pragma once

#include "sandbox/dayfly.h"
#include "store/snapshot.h"

/* Labels that start with this are the service's own. */
#define LABEL_PREFIX "dayfly/"

/* A zeroed one changes nothing. */
struct overrides {
    json_t *labels, *policy;
};

/* Both may be NULL. */
int overrides_read(struct overrides *overrides, const char *const *labels,
                   const struct dayfly_egress *egress, struct error *err);
void overrides_free(struct overrides *overrides);

/* Also adds the host's pool and resolver: from the environment, or the snapshot's own, or else the
 * defaults. A snapshot with no facts or policy yet gets those of a new sandbox. */
int overrides_apply(const struct overrides *overrides, struct snapshot *snapshot,
                    struct error *err);

/* `labels` is an object of strings. */
int labels_check(json_t *labels, struct error *err);
