#include "virtio/net.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <string.h>
#include <sys/ioctl.h>

#define OFFLOADS                                                          \
    (FEATURE(VIRTIO_NET_F_CSUM) | FEATURE(VIRTIO_NET_F_HOST_TSO4) |       \
     FEATURE(VIRTIO_NET_F_HOST_TSO6) | FEATURE(VIRTIO_NET_F_GUEST_CSUM) | \
     FEATURE(VIRTIO_NET_F_GUEST_TSO4) | FEATURE(VIRTIO_NET_F_GUEST_TSO6))

enum {
    RECEIVE_QUEUE,
    TRANSMIT_QUEUE,
    QUEUE_COUNT
};

/* Receive buffers are not merged, so each chain takes a whole frame straight from the tap. Nothing
 * is ever held here, and a snapshot needs only the queues. */
struct net {
    struct device device;
    struct watch tap;
    uint8_t mac[ETH_ALEN];
    bool tap_readable;
    bool tap_knows_driver;
};

static struct net *net_of(struct device *device)
{
    return CONTAINER_OF(device, struct net, device);
}

/* The tap must send only what this driver takes. A restored machine's tap is a new one. */
static void tell_tap(struct net *net)
{
    uint64_t features = net->device.registers.features;
    unsigned long offloads = 0;

    if (features & FEATURE(VIRTIO_NET_F_GUEST_CSUM))
        offloads = TUN_F_CSUM | (features & FEATURE(VIRTIO_NET_F_GUEST_TSO4) ? TUN_F_TSO4 : 0) |
                   (features & FEATURE(VIRTIO_NET_F_GUEST_TSO6) ? TUN_F_TSO6 : 0);
    ioctl(net->tap.fd, TUNSETOFFLOAD, offloads);
    net->tap_knows_driver = true;
}

/* A frame that the tap refuses is lost, as on a wire. */
static void serve_transmit(struct net *net)
{
    struct queue *queue = &net->device.queues[TRANSMIT_QUEUE];
    uint64_t bytes = 0;
    struct chain chain;

    for (unsigned i = 0; i < DEVICE_TURN_CHAINS && bytes < DEVICE_TURN_BYTES; i++) {
        if (!queue_pop(queue, &chain))
            return;
        if (chain.readable.size <= NET_FRAME_MAX) {
            ssize_t sent = writev(net->tap.fd, chain.readable.parts, (int)chain.readable.count);

            bytes += (uint64_t)MAX(sent, 0);
        }
        queue_push(queue, chain.head, 0);
    }
    device_serve_later(&net->device);
}

/* Returns the frame's size, or 0 if there is none. */
static uint32_t receive_frame(struct net *net, struct buffers *room)
{
    static const uint16_t buffers_used = 1;
    ssize_t size = readv(net->tap.fd, room->parts, (int)room->count);

    if (size < (ssize_t)sizeof(struct virtio_net_hdr_v1)) {
        net->tap_readable = size > 0;
        return 0;
    }
    buffers_skip(room, offsetof(struct virtio_net_hdr_v1, num_buffers));
    buffers_write(room, &buffers_used, sizeof buffers_used);
    return (uint32_t)size;
}

/* While the ring is full, frames wait in the tap, and the guest notifies when it adds room. */
static void serve_receive(struct net *net)
{
    struct queue *queue = &net->device.queues[RECEIVE_QUEUE];
    uint64_t bytes = 0;
    struct chain chain;

    for (unsigned i = 0; i < DEVICE_TURN_CHAINS && bytes < DEVICE_TURN_BYTES; i++) {
        if (!net->tap_readable || !queue_pop(queue, &chain))
            return;

        bool usable = chain.writable.size > sizeof(struct virtio_net_hdr_v1);
        uint32_t size = usable ? receive_frame(net, &chain.writable) : 0;
        if (usable && size == 0)
            queue_unpop(queue);
        else
            queue_push(queue, chain.head, size);
        bytes += size;
    }
    device_serve_later(&net->device);
}

static void net_serve(struct device *device)
{
    struct net *net = net_of(device);

    if (!net->tap_knows_driver)
        tell_tap(net);
    serve_transmit(net);
    serve_receive(net);
}

static void on_tap(struct watch *watch, uint32_t events)
{
    struct net *net = CONTAINER_OF(watch, struct net, tap);

    (void)events;
    net->tap_readable = true;
    device_serve(&net->device);
}

static void net_read_config(struct device *device, void *space)
{
    struct virtio_net_config *config = space;

    memcpy(config->mac, net_of(device)->mac, ETH_ALEN);
}

static void net_reset(struct device *device)
{
    net_of(device)->tap_knows_driver = false;
}

static void net_destroy(struct device *device)
{
    loop_drop(device->loop, &net_of(device)->tap);
    free(net_of(device));
}

static const struct device_ops net_ops = {
    .name = "network",
    .id = VIRTIO_ID_NET,
    .queue_count = QUEUE_COUNT,
    .read_config = net_read_config,
    .serve = net_serve,
    .reset = net_reset,
    .destroy = net_destroy,
};

static int watch_tap(struct net *net, struct error *err)
{
    if (fcntl(net->tap.fd, F_SETFL, O_NONBLOCK) < 0 ||
        loop_watch(net->device.loop, &net->tap, EPOLLIN | EPOLLET) < 0)
        return error_errno(err, "cannot watch the tap");
    return 0;
}

int net_create(const struct device_host *host, const struct net_options *options,
               struct device **created, struct error *err)
{
    uint64_t features = OFFLOADS | (options->mac ? FEATURE(VIRTIO_NET_F_MAC) : 0);
    struct net *net = calloc(1, sizeof *net);

    if (!net) {
        close(options->tap);
        return error_set(err, ENOMEM, "cannot create the network device: out of memory");
    }
    net->tap = (struct watch){options->tap, on_tap};
    if (options->mac)
        memcpy(net->mac, options->mac, ETH_ALEN);

    if (device_init(&net->device, &net_ops, features, host, err) < 0 || watch_tap(net, err) < 0) {
        device_destroy(&net->device);
        return -1;
    }
    *created = &net->device;
    return 0;
}
