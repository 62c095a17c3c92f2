#pragma once

#include <stdbool.h>

#include "net/netlink.h"

/* Has the kernel forget the connections that `source` opened, so that their answers go nowhere. */
int conntrack_forget(struct nl_sock *socket, uint32_t source, bool keep_tcp, struct error *err);
