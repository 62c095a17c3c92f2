/* Converts a caller's egress options into a policy change. */
#pragma once

#include "net/ceiling.h"
#include "sandbox/dayfly.h"

struct dayfly_ceiling {
    struct ceiling limits;
};

/* Fills the empty object `change` in the format that policy_amend expects. If the options name a
 * ceiling, this checks the change against it. It stores that ceiling, or NULL, in `*ceiling`.
 * `given` may be NULL. `secrets` is as for secrets_compose_change. */
int egress_compose_change(json_t *change, json_t **secrets, const dayfly_ceiling **ceiling,
                          const struct dayfly_egress *given, struct error *err);

/* Applies a change in that format to a live sandbox. */
int egress_send_change(dayfly_sandbox *sandbox, json_t *change, struct error *err);
