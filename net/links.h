/* Links, addresses and routes, through libnl-route. `socket` speaks NETLINK_ROUTE. */
#pragma once

#include "net/address.h"
#include "net/netlink.h"

/* The link's index in the socket's namespace. It must exist: for a name that does not, the kernel
 * first runs modprobe. */
int link_index(struct nl_sock *socket, const char *name, struct error *err);

/* `mac` may be NULL, to keep the one that it has. */
int link_raise(struct nl_sock *socket, int index, const char *mac, struct error *err);

/* The near end gets `name` and `mac`. The far end is made in the namespace `far`, since moving it
 * there would wait for a grace period. Fails with EEXIST if the name is taken. */
int link_add_veth(struct nl_sock *socket, const char *name, const char *mac, int far,
                  const char *far_name, struct error *err);
int link_delete(struct nl_sock *socket, int index, struct error *err);

int link_add_address(struct nl_sock *socket, int index, uint32_t address, struct error *err);
int link_add_default_route(struct nl_sock *socket, int index, uint32_t router, struct error *err);
int link_add_neighbour(struct nl_sock *socket, int index, uint32_t address, const char *mac,
                       struct error *err);

int link_count_bytes(struct nl_sock *socket, int index, uint64_t *received, uint64_t *sent,
                     struct error *err);
