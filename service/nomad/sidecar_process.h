/* The broker's hold on dayfly-sidecar. The socket between them outlasts a restart of that. */
#pragma once

#include "service/broker/placement.h"

extern struct child sidecar;

/* Sends a request, which it takes over, and opens `link` to its answer. A wait on the link ends
 * after `timeout_ms`, unless that is 0. */
int sidecar_ask(struct link *link, json_t *request, uint64_t timeout_ms, struct error *err);
