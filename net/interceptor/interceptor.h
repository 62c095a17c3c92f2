/* dayfly-interceptor ends TLS for the hosts of one sandbox's secrets, adds the secrets to the
 * requests, and hides them in the responses. It parses what a hostile guest sends, so it runs in a
 * jail, under seccomp, and with no network. A sandbox without secrets has none. */
#pragma once

#include "base/macros.h"

/* The most connections at once. */
#define INTERCEPTED_MAX 256

/* The descriptors that it inherits. Its stdout is the egress log.
 *
 * The keeper sends the secrets on the control socket, as a one-byte packet that carries a
 * policy_pack of what grant_resolve returns. The interceptor replies with its authority's
 * certificate, in PEM, once they are in force. The authority is that of the first packet. */
enum {
    INTERCEPTOR_FD_CONTROL = 3,
    INTERCEPTOR_FD_HANDOFFS, /* see net/gateway/handoff.h */
    INTERCEPTOR_FD_ROOTS,    /* a PEM file of the authorities that this host trusts */
    INTERCEPTOR_FD_COUNT,
};

#define INTERCEPTOR_OPEN_FILES (2 * INTERCEPTED_MAX + 32)
#define INTERCEPTOR_REPLY_MAX (2 * KIB)
