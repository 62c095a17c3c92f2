/* A key's quota of sandboxes, over all nodes that answer. */
#pragma once

#include "sandbox/service/broker/call.h"

/* Counts `count` more against the key, until ledger_release. */
int quota_claim(struct call *call, unsigned count);
