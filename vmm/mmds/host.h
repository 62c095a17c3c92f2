/* Presents the metadata service as a host on one interface's link, with port 80 open. */
#pragma once

#include "virtio/net.h"
#include "vmm/mmds/mmds.h"

/* At this limit, a new connection replaces the one that has been idle longest. */
#define MMDS_CONNECTIONS_MAX 32

/* Borrows `mmds`. `address` is in network byte order. Returns NULL on failure. */
struct neighbour *mmds_host_create(struct mmds *mmds, uint32_t address, struct error *err);
