/* The nftables rules. Each sandbox's namespace has a table that enforces its policy. The host has
 * one shared table, which contains nothing specific to any one sandbox. */
#pragma once

#include "net/netlink.h"
#include "net/policy.h"

/* The names of the links. The host's end of a veth is named HOST_LINK_PREFIX plus the slot
 * number. */
#define HOST_LINK_PREFIX "dfly"
#define TAP_NAME "guest"
#define UPLINK_NAME "uplink"

/* The rules log packets to the gateway through this nflog group, with one of these prefixes. */
#define PACKET_LOG_GROUP 1
#define LOGGED_ALLOWED "allowed"
#define LOGGED_DENIED "denied"
#define LOGGED_CAPPED "capped"
#define LOGGED_CLOSED "closed"

/* The rate of new connections is limited as well as their number, because a closed connection stays
 * in the host's conntrack table for two minutes. */
#define NEW_CONNECTIONS_EACH_SECOND 200
#define NEW_CONNECTIONS_BURST 2048

/* Returns a positive number if the host's table is in place, 0 if it is not, or -1 on failure. */
int firewall_host_is_prepared(struct nl_sock *host, struct error *err);
/* Creates the host's table, or replaces its rules if it exists. */
int firewall_prepare_host(struct nl_sock *host, struct error *err);

/* Replaces the sandbox's rules atomically. The rules check every packet, not only the first of a
 * connection. If `policy` is NULL, they refuse everything, even packets to the gateway's ports. */
int firewall_apply(struct nl_sock *sandbox, const struct policy *policy, bool first_time,
                   struct error *err);
