/* Manages links, addresses and routes through libnl-route. `socket` is always a NETLINK_ROUTE
 * socket. */
#pragma once

#include "net/address.h"
#include "net/netlink.h"

/* Returns the link's index in the socket's namespace. Call it only for a link that exists, because
 * for an unknown name the kernel first runs modprobe. */
int link_index(struct nl_sock *socket, const char *name, struct error *err);

/* Brings the link up and sets its MAC address. If `mac` is NULL, the link keeps its address. */
int link_raise(struct nl_sock *socket, int index, const char *mac, struct error *err);

/* Creates a veth pair. The near end gets `name` and `mac`. The far end is created directly in the
 * namespace `far`, because moving it there would wait for an RCU grace period. Fails with EEXIST if
 * the name is taken. */
int link_add_veth(struct nl_sock *socket, const char *name, const char *mac, int far,
                  const char *far_name, struct error *err);
int link_delete(struct nl_sock *socket, int index, struct error *err);

int link_add_address(struct nl_sock *socket, int index, uint32_t address, struct error *err);
int link_add_default_route(struct nl_sock *socket, int index, uint32_t router, struct error *err);
int link_add_neighbour(struct nl_sock *socket, int index, uint32_t address, const char *mac,
                       struct error *err);

int link_count_bytes(struct nl_sock *socket, int index, uint64_t *received, uint64_t *sent,
                     struct error *err);
