/* Gets the sandboxes' packets through a host, without making it a router for anyone else.
 *
 * Linux forwards a packet if the link that it came in by has forwarding on. So the sandboxes' own
 * links have it, and no other setting is touched. Answers come in by other links. On a host that
 * does not route, the table "ip dayfly" takes each one out of the input path and has the host send
 * it on as its own. Software that turns routing on later finds the host as it expects to. */
#pragma once

#include "net/netlink.h"

/* 1 if net.ipv4.ip_forward is on, 0 if it is off, or -1. */
int forwarding_host_routes(struct error *err);

/* Adds or removes that table, to suit the host as it is now. `host` speaks NETLINK_NETFILTER. */
int forwarding_prepare_host(struct nl_sock *host, struct error *err);

/* For the host's end of a sandbox's veth. */
int forwarding_open_link(const char *link, struct error *err);
