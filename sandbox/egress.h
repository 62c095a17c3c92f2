/* From a caller's egress options to the change of a policy. */
#pragma once

#include "net/ceiling.h"
#include "sandbox/dayfly.h"

struct dayfly_ceiling {
    struct ceiling limits;
};

/* Fills the empty object `change` as policy_amend takes it, and checks it against the ceiling that
 * the options name, which it stores in `*ceiling`. `given` may be NULL. */
int egress_compose_change(json_t *change, const dayfly_ceiling **ceiling,
                          const struct dayfly_egress *given, struct error *err);
