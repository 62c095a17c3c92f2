/* One vsock connection, between a guest's port and a Unix socket on the host (virtio 1.2, 5.10.6).
 * It does not use the queues. The device passes it the guest's packets, and asks it for packets to
 * send to the guest. */
#pragma once

#include <linux/virtio_vsock.h>

#include "virtio/buffers.h"

/* The most bytes that the guest may send before the host program has read them. */
#define STREAM_WINDOW (256 * KIB)
#define STREAM_PACKET_MAX (64 * KIB)

enum stream_state {
    STREAM_GREETING,  /* waiting for the host program to send "CONNECT <port>\n" */
    STREAM_REQUESTED, /* waiting for the guest to accept */
    STREAM_OPEN,
    STREAM_DRAINING, /* the guest is done, but some of its data has yet to be delivered */
    STREAM_CLOSED,
};

struct stream {
    int fd; /* borrowed and non-blocking */
    enum stream_state state;
    uint32_t host_port, guest_port;
    unsigned due; /* one bit for each VIRTIO_VSOCK_OP that must be sent to the guest */

    bool host_readable, host_half_closed, host_hung_up;
    uint32_t host_shutdown, guest_shutdown; /* VIRTIO_VSOCK_SHUTDOWN flags */

    /* Byte counts, modulo 2^32. */
    uint32_t sent, guest_consumed, guest_window;
    uint32_t forwarded, forwarded_told;

    uint8_t *backlog; /* data from the guest that is waiting for room in the socket */
    uint32_t backlog_start, backlog_size;
};

/* Starts a stream for a host program that has connected to the listening socket. */
void stream_accept(struct stream *stream, int fd, uint32_t host_port);
/* Starts a stream that the guest opened with `request`. `fd` is connected to the host program. */
void stream_answer(struct stream *stream, int fd, const struct virtio_vsock_hdr *request);
void stream_free(struct stream *stream);

/* Handles the socket's edge-triggered epoll events. */
void stream_on_socket(struct stream *stream, uint32_t events);

/* Handles a packet from the guest. `payload` must have exactly `header->len` bytes. */
void stream_on_packet(struct stream *stream, const struct virtio_vsock_hdr *header,
                      struct buffers *payload);

/* Returns true if stream_compose may have something to send. */
bool stream_has_output(const struct stream *stream);

/* Builds the next packet for the guest. It fills all of `header` except the CIDs, and reads any
 * payload into `room`, which must not be empty. Returns false if there is nothing to send. */
bool stream_compose(struct stream *stream, struct virtio_vsock_hdr *header, struct buffers *room);

/* Returns true once the stream can be freed. */
bool stream_is_finished(const struct stream *stream);
