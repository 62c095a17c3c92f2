#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

/* Fills an empty object as policy_amend takes it. `given` may be NULL. */
int egress_compose_change(json_t *change, const struct dayfly_egress *given, struct error *err);
