/* Asks the local Nomad client which node this is, and what the cluster's key is. */
#pragma once

#include "base/json.h"
#include "service/nomad/sidecar/tls.h"

/* Returns Nomad's description of this node, or NULL. The first node to ask makes the key. */
json_t *joining_ask(uint8_t key[TLS_KEY_SIZE], struct error *err);

/* Fails if a caller with no token could get the cluster's key from Nomad. */
int joining_check_privacy(struct error *err);
