/* An empty network namespace that jails can share. Making one, and removing it again, takes longer
 * than all the rest of a jail. A bind mount keeps it until the host restarts. */
#pragma once

#define EMPTY_NETWORK_FOLDER "/run/dayfly"
#define EMPTY_NETWORK_NAME "empty-network"

/* Returns a descriptor of the namespace, and makes it first if need be. Returns -1 if the host does
 * not let us keep one. The calling process must be single-threaded. */
int empty_network_open(void);
