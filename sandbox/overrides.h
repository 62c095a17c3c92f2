/* The labels and the policy that a caller wants changed from those of a snapshot. */
#pragma once

#include "sandbox/dayfly.h"
#include "store/snapshot.h"

/* Labels that start with this are the service's own. */
#define LABEL_PREFIX "dayfly/"

/* A zeroed one changes nothing. */
struct wishes {
    json_t *labels, *policy;
};

/* Both may be NULL. */
int wishes_read(struct wishes *wishes, const char *const *labels,
                const struct dayfly_egress *egress, struct error *err);
void wishes_free(struct wishes *wishes);

/* Also adds the host's pool and resolver: from the environment, or the snapshot's own, or else the
 * defaults. A snapshot with no facts or policy yet gets those of a new sandbox. */
int wishes_apply(const struct wishes *wishes, struct snapshot *snapshot, struct error *err);

/* `labels` is an object of strings. */
int wishes_check_labels(json_t *labels, struct error *err);
