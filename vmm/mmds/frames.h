/* Parses and builds the metadata service's frames: ARP, and TCP over IPv4. */
#pragma once

#include <net/ethernet.h>

#include "vmm/mmds/tcp.h"

/* The two endpoints of a connection. Addresses and ports are in network byte order. */
struct ends {
    uint8_t guest_mac[ETH_ALEN];
    uint32_t guest_address, own_address;
    uint16_t guest_port, own_port;
};

enum frame_kind {
    FRAME_MALFORMED,
    FRAME_UNUSUAL, /* well-formed, but not something that the service handles */
    FRAME_ARP_REQUEST,
    FRAME_SEGMENT,
};

/* Returns true for ARP about `address`, and for IPv4 to it. It needs only the frame's start. */
bool frame_is_for(uint32_t address, const uint8_t *frame, size_t size);

/* Parses a frame. The segment's data points into the frame. */
enum frame_kind frame_read(const uint8_t *frame, size_t size, struct ends *ends,
                           struct segment *segment);

/* These build a frame for the guest, and return its size. */
size_t frame_write_arp_reply(uint8_t frame[ETH_FRAME_LEN], const struct ends *ends);
size_t frame_write_segment(uint8_t frame[ETH_FRAME_LEN], const struct ends *ends,
                           const struct segment *segment);
