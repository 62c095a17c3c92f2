#pragma once

#include <stdbool.h>

#include "net/netlink.h"

/* Deletes the conntrack entries of the connections that `source` opened, so that replies to them
 * are no longer delivered. With `keep_tcp`, the entries of TCP connections stay. */
int conntrack_forget(struct nl_sock *socket, uint32_t source, bool keep_tcp, struct error *err);
