/* Moves the bytes of each intercepted connection between its two sockets and its conversation. */
#pragma once

#include "base/loop.h"
#include "net/interceptor/request.h"

/* Takes connections from the gateway, on the socket `handoffs`. */
int connections_open(struct loop *loop, int handoffs, const struct secrets *secrets,
                     struct error *err);

/* Call this after the secrets have changed. It resets the connections that use a removed one. */
void connections_review(void);
