/* The metadata service as a host on one interface's link, with port 80 open. */
#pragma once

#include "virtio/net.h"
#include "vmm/mmds/mmds.h"

/* One more takes the place of the one that has been silent longest. */
#define MMDS_CONNECTIONS_MAX 32

/* `mmds` is borrowed, and `address` is in the network's byte order. NULL on failure. */
struct neighbour *mmds_host_create(struct mmds *mmds, uint32_t address, struct error *err);
