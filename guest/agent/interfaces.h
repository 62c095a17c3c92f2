/* The guest's network interfaces. The kernel's command line gives eth0 its place, through the
 * variables dayfly_address, dayfly_netmask and dayfly_router; the router is also the resolver. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

int interfaces_configure(struct error *err);

/* The loopback's if there is no eth0. */
struct in_addr interfaces_own_address(void);
