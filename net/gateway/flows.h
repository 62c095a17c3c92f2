/* Handles the TCP connections that the kernel redirects to the gateway. It checks each one against
 * the policy, and then relays it. */
#pragma once

#include "net/gateway/gateway.h"

int flows_open(struct gateway *owner, int fd, struct error *err);

/* Call this after the policy has changed. It resets the connections that the new policy denies,
 * whose host names it needs but the gateway has not read, or whose hosts have got their first
 * secret or lost their last. If `cause` is not NULL, it resets them all for that reason. */
void flows_review(const char *cause);

/* Enforces the timeouts, the rate and the quota, and returns the time at which to call it again. */
int64_t flows_tick(void);
