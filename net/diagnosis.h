/* What on the host would keep sandboxes from the network. These only look, and fail with a hint. */
#pragma once

#include "base/error.h"
#include "net/address.h"

int diagnose_firewall(struct error *err);

/* Fails if the host has a route of its own into the pool. */
int diagnose_pool(struct range pool, struct error *err);
