/* One sandbox's network: a namespace that routes between the guest's tap and a veth to the host.
 *
 * Only file descriptors hold the namespace open, so it disappears when their process exits. A
 * sandbox claims its slot through the name of the veth's host end: the kernel gives a name to only
 * one link, and frees the name after a crash. */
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
    uint32_t address; /* the slot's address, to which NAT translates the guest's */

    struct netlinks {
        struct nl_sock *route, *filter;
    } host, inside;
    int host_link, uplink, tap_link; /* link indexes; each is 0 until its link exists */
};

/* Returns a positive number if the host has Dayfly's firewall rules, and 0 if not. Only a
 * network_open that succeeds installs them, so they also show that this host can make a sandbox's
 * network. */
int network_host_is_prepared(struct error *err);

/* Creates the network, and returns once the policy is in force. After a failure, `network` is
 * zeroed. The calling process must be single-threaded. */
int network_open(struct network *network, const struct policy *policy, struct error *err);

static inline bool network_is_open(const struct network *network)
{
    return network->address != 0;
}

/* Gives the host's end of the veth its address. Until then, the guest's packets are queued. It
 * first does the slow work: it sets up the host's forwarding, and deletes
 * the conntrack entries that the slot's previous user left on the host. */
int network_connect(struct network *network, struct error *err);

/* Puts a new policy in force. If `policy` is NULL, all traffic is refused. */
int network_apply(struct network *network, const struct policy *policy, struct error *err);

/* Frees the slot immediately, which the kernel would otherwise do only after a delay. It is safe to
 * call on a zeroed struct. */
void network_release(struct network *network);

/* Reads how many bytes the guest has sent and received, which is none if the network is not open.
 */
int network_count_bytes(struct network *network, uint64_t *sent, uint64_t *received,
                        struct error *err);
