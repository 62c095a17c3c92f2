/* The guest's side of vsock, on top of the fake driver. Its sockets are in the current folder. */
#pragma once

#include "tests/unit/fakes/driver.h"
#include "virtio/vsock.h"
#include "virtio/vsock_stream.h"

#define GUEST_CID 7
#define GUEST_PORT 52
#define GUEST_WINDOW (64 * KIB)
#define RECEIVE_ROOM 4096

enum {
    RECEIVE_QUEUE,
    TRANSMIT_QUEUE,
    EVENT_QUEUE,
};

struct packet {
    struct virtio_vsock_hdr header;
    char data[RECEIVE_ROOM + 1]; /* with a NUL after it */
};

/* One connection, as both ends see it. */
struct link {
    int host;
    struct virtio_vsock_hdr header; /* for the guest's next packet */
};

/* Creates the device, listening at `path`. */
void guest_plug(struct driver *guest, const char *path);
/* Starts the driver, and fills the receive and event queues. */
void guest_start(struct driver *guest);
/* Opens the driver, and does both. */
void guest_open(struct driver *guest);

/* A header from the guest's port to the host's, which grants GUEST_WINDOW. */
struct virtio_vsock_hdr guest_header(uint32_t guest_port, uint32_t host_port);
/* Adds a packet to the queue, without notifying. */
void guest_queue(struct driver *guest, struct virtio_vsock_hdr header, uint16_t operation,
                 const void *data, uint32_t size);
void guest_send(struct driver *guest, struct virtio_vsock_hdr header, uint16_t operation,
                const void *data, uint32_t size);
void guest_shut_down(struct driver *guest, struct virtio_vsock_hdr header, uint32_t flags);

/* Settles, and takes the next packet. Its operation is VIRTIO_VSOCK_OP_INVALID if there is none. */
struct packet guest_receive(struct driver *guest);

/* A host program connects to guest_open's socket and sends `text`. */
int host_dial(const char *text);
/* The same, and the guest accepts on GUEST_PORT. */
struct link link_open(struct driver *guest);
