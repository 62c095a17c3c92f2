/* Ports on the host's loopback that lead, through the agent, to ports in the guest. The keeper
 * compares the agent's first answer with what it should be, and after that only carries bytes. */
#pragma once

#include "keeper/keeper.h"

#define PORTS_MAX 64
/* This is half of the connections that vsock allows, so that commands can still run. Further
 * clients wait to be accepted. */
#define TUNNELS_MAX 128

/* Forwards a port of the host to `guest_port`, and returns it. A `host_port` of 0 means the port
 * that is already forwarded there, or else any free one. */
int ports_open(struct keeper *keeper, uint16_t guest_port, uint16_t host_port, struct error *err);

/* Stops listening for that guest port. Connections that are open go on. */
int ports_close(uint16_t guest_port, struct error *err);
