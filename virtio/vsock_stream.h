/* One vsock connection, between a guest's port and a Unix socket on the host (virtio 1.2, 5.10.6).
 * It knows nothing of queues: it takes the guest's packets, and composes ours when asked. */
#pragma once

#include <linux/virtio_vsock.h>

#include "virtio/buffers.h"

/* How much a guest may send before the host's end has read it. */
#define STREAM_WINDOW (256 * KIB)
#define STREAM_PACKET_MAX (64 * KIB)

enum stream_state {
    STREAM_GREETING,  /* the host's end has yet to say "CONNECT <port>\n" */
    STREAM_REQUESTED, /* the guest has yet to accept */
    STREAM_OPEN,
    STREAM_DRAINING, /* the guest is done, but the host's end has not read it all */
    STREAM_CLOSED,
};

struct stream {
    int fd; /* borrowed; it does not block */
    enum stream_state state;
    uint32_t host_port, guest_port;
    unsigned due; /* a bit for each VIRTIO_VSOCK_OP that the guest is owed */

    bool host_readable, host_half_closed, host_hung_up;
    uint32_t host_shutdown, guest_shutdown; /* VIRTIO_VSOCK_SHUTDOWN flags */

    /* Byte counts, modulo 2^32. */
    uint32_t sent, guest_consumed, guest_window;
    uint32_t forwarded, forwarded_told;

    uint8_t *backlog; /* from the guest, waiting for room in the socket */
    uint32_t backlog_start, backlog_size;
};

/* The host's end connected to us. */
void stream_accept(struct stream *stream, int fd, uint32_t host_port);
/* We connected to the host's end, because the guest sent `request`. */
void stream_answer(struct stream *stream, int fd, const struct virtio_vsock_hdr *request);
void stream_free(struct stream *stream);

/* Takes edge-triggered epoll events of the socket. */
void stream_on_socket(struct stream *stream, uint32_t events);

/* Takes a packet whose `payload` has exactly `header->len` bytes. */
void stream_on_packet(struct stream *stream, const struct virtio_vsock_hdr *header,
                      struct buffers *payload);

/* True if stream_compose may have something to send. */
bool stream_has_output(const struct stream *stream);

/* Fills all of `header` but the CIDs, and reads any payload into `room`, which is not empty.
 * False if there turns out to be nothing to send. */
bool stream_compose(struct stream *stream, struct virtio_vsock_hdr *header, struct buffers *room);

/* True once it can be freed. */
bool stream_is_finished(const struct stream *stream);
