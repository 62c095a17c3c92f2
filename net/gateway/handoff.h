/* Hands the connections to a secret's hosts over to the interceptor.
 *
 * The interceptor gets the guest's socket, and one end of a socket pair. The gateway relays the
 * other end as if it were the guest. So the policy, the proxy, the rate and the quota apply as to
 * any connection, and the interceptor needs no network. */
#pragma once

#include "base/relay.h"
#include "net/gateway/hello.h"

/* The message, which comes with the guest's socket and then the pair's. */
struct handoff {
    struct bound_host {
        char name[HOST_NAME_SIZE];
        uint16_t port;
        bool is_plain; /* the connection has no TLS */
    } host;
    uint8_t hello[RELAY_BUFFER_SIZE]; /* what the gateway has read; the message ends with it */
};

/* Sends the relay's end 0 and its bytes to the interceptor, and puts the pair's socket in their
 * place. Returns -1 with errno set on failure. */
int handoff_send(int interceptor, const struct bound_host *host, struct relay *relay);
