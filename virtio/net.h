/* virtio-net on a tap, with checksum and segmentation offloads in both directions. */
#pragma once

#include <linux/if_ether.h>

#include "virtio/device.h"

/* With its header. A guest's larger frame is dropped. */
#define NET_FRAME_MAX (66 * KIB)

struct net_options {
    int tap;            /* taken over, even if net_create fails; each frame has a virtio header */
    const uint8_t *mac; /* ETH_ALEN bytes; NULL lets the guest choose */
};

int net_create(const struct device_host *host, const struct net_options *options,
               struct device **created, struct error *err);
