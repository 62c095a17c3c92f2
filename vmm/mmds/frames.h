/* The metadata service's frames: ARP, and TCP in IPv4. */
#pragma once

#include <net/ethernet.h>

#include "vmm/mmds/tcp.h"

/* Who talks to whom. Addresses and ports are in the network's byte order. */
struct ends {
    uint8_t guest_mac[ETH_ALEN];
    uint32_t guest_address, own_address;
    uint16_t guest_port, own_port;
};

enum frame_kind {
    FRAME_MALFORMED,
    FRAME_UNUSUAL, /* sound, but of no use here */
    FRAME_ARP_REQUEST,
    FRAME_SEGMENT,
};

/* True for ARP about `address`, and for IPv4 to it. The start of a frame is enough. */
bool frame_is_for(uint32_t address, const uint8_t *frame, size_t size);

/* The segment's data points into the frame. */
enum frame_kind frame_read(const uint8_t *frame, size_t size, struct ends *ends,
                           struct segment *segment);

/* Each returns the frame's size. */
size_t frame_write_arp_reply(uint8_t frame[ETH_FRAME_LEN], const struct ends *ends);
size_t frame_write_segment(uint8_t frame[ETH_FRAME_LEN], const struct ends *ends,
                           const struct segment *segment);
