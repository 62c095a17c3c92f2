/* One sandbox's network: a namespace that routes between the guest's tap and a veth to the host.
 *
 * Only descriptors hold the namespace, so it goes with their process. The name of the veth's host
 * end is the claim on the slot: the kernel gives a name to one link, and frees it after a crash. */
#pragma once

#include "net/netlink.h"
#include "net/policy.h"

/* The gateway's sockets, which live in the sandbox's namespace. */
enum gateway_socket {
    GATEWAY_DNS_UDP,
    GATEWAY_DNS_TCP,
    GATEWAY_RELAY,
    GATEWAY_PACKET_LOG,
    GATEWAY_SOCKET_COUNT,
};

struct network {
    int tap;
    int sockets[GATEWAY_SOCKET_COUNT];
    uint32_t address; /* that the guest is translated to */

    struct netlinks {
        struct nl_sock *route, *filter;
    } host, inside;
    int host_link, uplink, tap_link; /* indexes; 0 until made */
};

/* Returns with the policy in force. The calling process must have one thread, and after a failure
 * it may be in the wrong namespace. */
int network_open(struct network *network, const struct policy *policy, struct error *err);

/* Until this is called the host's end has no address, and the guest's packets wait for it. It first
 * does what is too slow for a create: it sees to the host's forwarding, and clears what the slot's
 * last user left in the host's connection table. */
int network_connect(struct network *network, struct error *err);

/* With NULL, everything is refused. */
int network_apply(struct network *network, const struct policy *policy, struct error *err);

/* Gives the slot back now; the kernel would only in a while. Safe on a zeroed struct. */
void network_release(struct network *network);

/* As the guest sees them. */
int network_count_bytes(struct network *network, uint64_t *sent, uint64_t *received,
                        struct error *err);
