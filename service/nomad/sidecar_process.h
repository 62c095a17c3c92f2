/* Starts dayfly-sidecar and sends it requests. The socket to it stays open when it restarts. */
#pragma once

#include "service/broker/placement.h"

extern struct child sidecar;

/* Sends `request` and releases it. The answer arrives on `link`, where a wait fails after
 * `timeout_ms`, unless that is 0. */
int sidecar_ask(struct link *link, json_t *request, uint64_t timeout_ms, struct error *err);
