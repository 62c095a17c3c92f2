/* Kills that wait for a node that does not answer. Removing the sandbox's job would not do, as the
 * end of its allocation only hibernates a persistent sandbox. So each is a variable in Nomad. */
#pragma once

#include "service/nomad/nomad.h"

/* Leaves the kill for that node, and removes the sandbox's job. */
int kills_defer(const char *id, const char *node_id);

/* Returns 1 if a kill of that sandbox still waits, and else 0. */
int kills_is_deferred(const char *id);

/* Carries out this node's, and drops those for nodes that Nomad no longer has. `variables` is a
 * listing of Nomad's. One that fails stays. */
int kills_carry_out(json_t *variables);
