/* Configures the guest's network interfaces. The settings of eth0 come from the kernel's command
 * line, in the variables dayfly_address, dayfly_netmask and dayfly_router. The router is also the
 * DNS resolver. */
#pragma once

#include <netinet/in.h>

#include "base/error.h"

int interfaces_configure(struct error *err);

/* Returns the address of eth0, or the loopback address if the guest has no eth0. */
struct in_addr interfaces_own_address(void);
