/* The nftables rules: the policy in each sandbox's namespace, and one table on the host that holds
 * nothing for any one sandbox. */
#pragma once

#include "net/netlink.h"
#include "net/policy.h"

/* The links' names. The host's end of a veth is the prefix and its slot. */
#define HOST_LINK_PREFIX "dfly"
#define TAP_NAME "guest"
#define UPLINK_NAME "uplink"

/* The kernel tells the gateway of packets in this log group, with one of these prefixes. */
#define PACKET_LOG_GROUP 1
#define LOGGED_ALLOWED "allowed"
#define LOGGED_DENIED "denied"
#define LOGGED_CAPPED "capped"
#define LOGGED_CLOSED "closed"

/* Closed connections stay in the host's table for two minutes, so their rate is capped too. */
#define NEW_CONNECTIONS_EACH_SECOND 200
#define NEW_CONNECTIONS_BURST 2048

/* Above 0 if the host's table is in place, 0 if it is not, or -1. */
int firewall_host_is_prepared(struct nl_sock *host, struct error *err);
/* Makes the host's table, or replaces its rules. */
int firewall_prepare_host(struct nl_sock *host, struct error *err);

/* Replaces the sandbox's rules in one step. Every packet is judged, not only a connection's first.
 * With a NULL `policy` everything is refused, even the gateway's ports. */
int firewall_apply(struct nl_sock *sandbox, const struct policy *policy, bool first_time,
                   struct error *err);
