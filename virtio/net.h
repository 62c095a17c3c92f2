/* virtio-net on a tap, with checksum and segmentation offloads in both directions. */
#pragma once

#include <linux/if_ether.h>

#include "virtio/device.h"

/* With its header. A guest's larger frame is dropped. */
#define NET_FRAME_MAX (66 * KIB)

enum net_queue {
    NET_RECEIVE,
    NET_TRANSMIT,
    NET_QUEUE_COUNT
};

enum {
    NET_RECEIVED = COUNTERS_OF_KIND, /* by the guest */
    NET_RECEIVED_BYTES,
    NET_SENT,
    NET_SENT_BYTES,
    NET_REFUSED, /* by the tap */
    NET_OVERSIZED,
};

#define NEIGHBOUR_HEAD_SIZE 64
#define NEIGHBOUR_FRAME_MAX (8 * KIB)

/* A host on the guest's link that lives in the VMM. Its frames are plain Ethernet, never reach the
 * tap, and pass the limiters free. Those from the guest may lack their checksums. */
struct neighbour {
    /* Judges a frame by its first NEIGHBOUR_HEAD_SIZE bytes, or fewer. */
    bool (*claims)(const struct neighbour *neighbour, const uint8_t *head, size_t size);
    /* Gets a claimed frame, unless that is larger than NEIGHBOUR_FRAME_MAX. */
    void (*receive)(struct neighbour *neighbour, const uint8_t *frame, size_t size);
    /* Returns the size of its next frame. If that is 0, it says by when to ask again. */
    size_t (*send)(struct neighbour *neighbour, uint8_t frame[ETH_FRAME_LEN], int64_t *deadline);
    void (*destroy)(struct neighbour *neighbour);
};

/* The tap and the neighbour are taken over, even if net_create fails. */
struct net_options {
    int tap;                     /* each frame has a virtio header */
    const uint8_t *mac;          /* ETH_ALEN bytes; NULL lets the guest choose */
    uint16_t mtu;                /* 0 lets the guest choose */
    struct neighbour *neighbour; /* may be NULL */
};

int net_create(const struct device_host *host, const struct net_options *options,
               struct device **created, struct error *err);
