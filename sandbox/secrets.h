/* Converts a caller's options into a change of a sandbox's secrets. */
#pragma once

#include "base/json.h"
#include "sandbox/dayfly.h"

/* Stores a change for grant_amend in `*change`, unless the options say nothing of secrets. If
 * `change` is NULL, they must not. */
int secrets_compose_change(json_t **change, const struct dayfly_egress *options, struct error *err);

/* True if the change, which may be NULL, gives the sandbox a secret. */
bool secrets_change_adds(json_t *change);
