/* TCP connections that the kernel has redirected to the gateway: each is judged, then relayed. */
#pragma once

#include "net/gateway/gateway.h"

int flows_open(struct gateway *owner, int fd, struct error *err);

/* Cuts those that a new policy denies, that do not go through its proxy, or whose names it needs
 * and nobody has read. */
void flows_review(bool proxy_changed);

/* Deals with time-outs, the rate and the quota, and returns when to call it again. */
int64_t flows_tick(void);
