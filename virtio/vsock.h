/* virtio-vsock, with Unix sockets as the host's end.
 *
 * A host program connects to the listening socket, sends "CONNECT <port>\n" and reads
 * "OK <its own port>\n". A guest that connects to port N of the host reaches "<path>_N". */
#pragma once

#include "virtio/device.h"

/* The most open connections. Beyond it, host programs wait in the listener's queue, and the guest's
 * requests are refused. */
#define VSOCK_STREAMS_MAX 256

enum {
    VSOCK_RECEIVED = COUNTERS_OF_KIND, /* packets that the guest received */
    VSOCK_RECEIVED_BYTES,
    VSOCK_SENT,
    VSOCK_SENT_BYTES,
    VSOCK_OPENED,
    VSOCK_CLOSED,
};

struct vsock_options {
    uint32_t guest_cid;
    int listener;     /* vsock_create takes ownership, even if it fails */
    const char *path; /* if NULL, the guest cannot connect to the host */
};

int vsock_create(const struct device_host *host, const struct vsock_options *options,
                 struct device **created, struct error *err);
