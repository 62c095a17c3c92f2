/* Gets the sandboxes' packets through the host, without making it a router for anyone else.
 *
 * Linux forwards a packet if forwarding is enabled on the link that the packet arrived on. Dayfly
 * therefore enables it on the sandboxes' links, and leaves the host's global setting alone.
 * Replies, however, arrive on other links. On a host that does not route, the table "ip dayfly"
 * takes each reply out of the input path, and makes the host send it on as its own packet. Software
 * that turns on routing later finds the host in the state that it expects. */
#pragma once

#include "net/netlink.h"

/* Returns 1 if net.ipv4.ip_forward is on, 0 if it is off, or -1 on failure. */
int forwarding_host_routes(struct error *err);

/* Adds the table "ip dayfly" if the host does not route, and removes it if the host does. `host` is
 * a NETLINK_NETFILTER socket. */
int forwarding_prepare_host(struct nl_sock *host, struct error *err);

/* Enables forwarding and the reverse path filter on the host's end of a sandbox's veth. */
int forwarding_open_link(const char *link, struct error *err);
