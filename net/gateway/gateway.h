/* dayfly-gateway is one sandbox's DNS resolver and TCP relay, and writes its egress log. It parses
 * what a hostile guest sends, so it runs in a jail and under seccomp. */
#pragma once

#include "base/loop.h"
#include "net/gateway/event.h"
#include "net/network.h"

/* The descriptors that the gateway inherits. Its stdout is the egress log. The keeper sends each
 * policy on the control socket, as a one-byte packet that carries a descriptor from policy_pack.
 * For a sandbox with secrets, two more follow: the same of the policy's bindings, and the socket
 * of handoff.h. The gateway replies with one byte once the policy is in force. The first policy is
 * already queued when the gateway starts. */
enum {
    GATEWAY_FD_CONTROL = 3,
    GATEWAY_FD_SOCKETS, /* in the order of `enum gateway_socket` */
    GATEWAY_FD_COUNT = GATEWAY_FD_SOCKETS + GATEWAY_SOCKET_COUNT,
};

/* The byte of such a packet. */
enum {
    GATEWAY_SAME_GUEST,
    GATEWAY_NEW_GUEST, /* a restore has replaced the guest, so none of the connections is its own */
};

/* The gateway's limit on open files: two for each connection, and some more for DNS. */
#define GATEWAY_OPEN_FILES (2 * CONNECTIONS_MAX + 256)

struct gateway {
    struct loop loop;
    struct policy policy;
    int interceptor; /* the socket for handoffs, while the policy has bindings */
    int routes;      /* a netlink socket, to learn the host's own addresses */

    /* These count bytes in both directions. `bytes_used` is the total since the quota was set, and
     * `tokens` is what the rate allows now. Traffic that cannot be split, such as a lookup, can
     * make `tokens` negative. */
    uint64_t bytes_used;
    int64_t tokens;
    int64_t tokens_from;
};

/* Works like policy_judge_address, but also denies the host's own addresses. */
const struct address_step *gateway_judge(struct gateway *gateway, uint32_t address, uint16_t port);

bool gateway_is_over_quota(const struct gateway *gateway);

/* Returns how many bytes the rate and the quota allow now. */
uint64_t gateway_allowance(struct gateway *gateway);
void gateway_spend(struct gateway *gateway, uint64_t bytes);

/* Spends `bytes` even if the rate does not allow them yet. Returns false, and spends nothing, if
 * the gateway is already more than a second's worth of bytes in debt. */
bool gateway_borrow(struct gateway *gateway, uint64_t bytes);
