/* Kills that are deferred until an unreachable node returns. Each is stored as a Nomad variable.
 * Removing the sandbox's job is not enough, because a persistent sandbox only hibernates when its
 * allocation ends. */
#pragma once

#include "service/nomad/nomad.h"

/* Stores a kill for that node to carry out, and removes the sandbox's job. */
int kills_defer(const char *id, const char *node_id);

/* Returns 1 if a kill of that sandbox is still pending, 0 if not, and -1 on failure. */
int kills_is_deferred(const char *id);

/* Carries out this node's kills, and drops those for nodes that Nomad no longer has. `variables` is
 * a listing of Nomad's variables. A kill that fails stays pending. */
int kills_carry_out(json_t *variables);
