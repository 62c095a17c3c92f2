/* Checks for host settings that would cut sandboxes off from the network. The checks change
 * nothing, and fail with a hint about the fix. */
#pragma once

#include "base/error.h"
#include "net/address.h"

int diagnose_firewall(struct error *err);

/* Fails if the host has a route into `pool` through a link that is not a sandbox's. */
int diagnose_pool(struct range pool, struct error *err);
