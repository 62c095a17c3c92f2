/* virtio-net on a tap, with checksum and segmentation offloads in both directions. */
#pragma once

#include <linux/if_ether.h>

#include "virtio/device.h"

/* The largest frame, including its virtio header. A larger frame from the guest is dropped. */
#define NET_FRAME_MAX (66 * KIB)

enum net_queue {
    NET_RECEIVE,
    NET_TRANSMIT,
    NET_QUEUE_COUNT
};

enum {
    NET_RECEIVED = COUNTERS_OF_KIND, /* frames that the guest received */
    NET_RECEIVED_BYTES,
    NET_SENT,
    NET_SENT_BYTES,
    NET_REFUSED, /* frames that the tap refused */
    NET_OVERSIZED,
};

#define NEIGHBOUR_HEAD_SIZE 64
#define NEIGHBOUR_FRAME_MAX (8 * KIB)

/* A network host that the VMM emulates on the guest's link. Its frames are plain Ethernet, never
 * reach the tap, and are not rate-limited. Frames from the guest may lack their checksums. */
struct neighbour {
    /* Returns true if the frame is for this host. It sees at most NEIGHBOUR_HEAD_SIZE bytes. */
    bool (*claims)(const struct neighbour *neighbour, const uint8_t *head, size_t size);
    /* Receives a claimed frame. Frames larger than NEIGHBOUR_FRAME_MAX are dropped instead. */
    void (*receive)(struct neighbour *neighbour, const uint8_t *frame, size_t size);
    /* Writes the next frame and returns its size. If it has none, it returns 0 and sets `deadline`
     * to when it must be asked again. */
    size_t (*send)(struct neighbour *neighbour, uint8_t frame[ETH_FRAME_LEN], int64_t *deadline);
    void (*destroy)(struct neighbour *neighbour);
};

/* net_create takes ownership of the tap and the neighbour, even if it fails.
 *
 * With `on_demand`, `tap` is a Unix socket instead. The device sends a byte on it when the guest
 * first transmits, and leaves the guest's frames queued until a byte comes back. The tap comes with
 * that byte. If it does not, the device drops frames until a later byte brings one. A tap may also
 * arrive before the device has asked. */
struct net_options {
    int tap;                     /* each frame has a virtio header */
    const uint8_t *mac;          /* ETH_ALEN bytes; NULL lets the guest choose */
    uint16_t mtu;                /* 0 lets the guest choose */
    struct neighbour *neighbour; /* may be NULL */
    bool on_demand;
};

int net_create(const struct device_host *host, const struct net_options *options,
               struct device **created, struct error *err);
