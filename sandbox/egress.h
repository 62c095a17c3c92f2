#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

/* The whole policy of a new sandbox, checked. `given` may be NULL. NULL on failure. */
json_t *egress_make_policy(const struct dayfly_egress *given, struct error *err);

/* DAYFLY_NETWORK, or the default. */
const char *egress_pool(void);
