/* virtio-vsock, with Unix sockets as the host's end.
 *
 * A host program connects to the listening socket, sends "CONNECT <port>\n" and reads
 * "OK <its own port>\n". A guest that connects to port N of the host reaches "<path>_N". */
#pragma once

#include "virtio/device.h"

/* Further host programs wait in the listener's queue, and further guest requests are refused. */
#define VSOCK_STREAMS_MAX 256

enum {
    VSOCK_RECEIVED = COUNTERS_OF_KIND, /* by the guest */
    VSOCK_RECEIVED_BYTES,
    VSOCK_SENT,
    VSOCK_SENT_BYTES,
    VSOCK_OPENED,
    VSOCK_CLOSED,
};

struct vsock_options {
    uint32_t guest_cid;
    int listener;     /* taken over, even if vsock_create fails */
    const char *path; /* NULL: the guest cannot connect out */
};

int vsock_create(const struct device_host *host, const struct vsock_options *options,
                 struct device **created, struct error *err);
