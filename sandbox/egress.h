#pragma once

#include "net/ceiling.h"
#include "sandbox/dayfly.h"

/* Fills an empty object as policy_amend takes it. `given` may be NULL. */
int egress_compose_change(json_t *change, const struct dayfly_egress *given, struct error *err);
int egress_send_change(dayfly_sandbox *sandbox, json_t *change, struct error *err);

/* From now on, every policy that this process starts a sandbox with or sets stays under `ceiling`,
 * which is borrowed. An inherited policy is cut down; asking for more fails with EACCES. */
void egress_set_ceiling(const struct ceiling *ceiling);
void egress_clamp(json_t *policy);
