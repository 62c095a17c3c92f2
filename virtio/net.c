#include "virtio/net.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if_tun.h>
#include <linux/virtio_net.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "base/socket.h"

#define OFFLOADS                                                          \
    (FEATURE(VIRTIO_NET_F_CSUM) | FEATURE(VIRTIO_NET_F_HOST_TSO4) |       \
     FEATURE(VIRTIO_NET_F_HOST_TSO6) | FEATURE(VIRTIO_NET_F_GUEST_CSUM) | \
     FEATURE(VIRTIO_NET_F_GUEST_TSO4) | FEATURE(VIRTIO_NET_F_GUEST_TSO6))

#define HEADER_SIZE sizeof(struct virtio_net_hdr_v1)

/* In every state but the first, the descriptor of the tap is the socket that will bring it. */
enum tap_state {
    TAP_ATTACHED,
    TAP_NOT_REQUESTED,
    TAP_REQUESTED,
    TAP_REFUSED,
};

/* Receive buffers are not merged, so each chain takes a whole frame straight from the tap. The
 * device buffers only the neighbour's frame, which it may lose, so a snapshot needs only the
 * queues. */
struct net {
    struct device device;
    struct watch tap;
    enum tap_state tap_state;
    uint8_t mac[ETH_ALEN];
    uint16_t mtu;
    bool tap_readable;
    bool tap_offloads_set;
    struct neighbour *neighbour;
    size_t held_size;
    uint8_t held[ETH_FRAME_LEN];
};

static struct net *net_of(struct device *device)
{
    return CONTAINER_OF(device, struct net, device);
}

/* Limits the tap's offloads to those that the driver accepts. A restored machine has a new tap, so
 * it needs this too. */
static void set_tap_offloads(struct net *net)
{
    uint64_t features = net->device.registers.features;
    unsigned long offloads = 0;

    if (features & FEATURE(VIRTIO_NET_F_GUEST_CSUM))
        offloads = TUN_F_CSUM | (features & FEATURE(VIRTIO_NET_F_GUEST_TSO4) ? TUN_F_TSO4 : 0) |
                   (features & FEATURE(VIRTIO_NET_F_GUEST_TSO6) ? TUN_F_TSO6 : 0);
    ioctl(net->tap.fd, TUNSETOFFLOAD, offloads);
    net->tap_offloads_set = true;
}

/* Copies as much of a frame as fits, without its virtio header. Returns the bytes copied. */
static size_t copy_frame(const struct buffers *frame, uint8_t *out, size_t room)
{
    struct iovec parts[QUEUE_SIZE_MAX];
    struct buffers front = buffers_front(frame, HEADER_SIZE + room, parts);
    size_t size = buffers_skip(&front, HEADER_SIZE) ? front.size : 0;

    buffers_read(&front, out, size);
    return size;
}

static bool give_to_neighbour(struct neighbour *neighbour, const struct buffers *frame)
{
    uint8_t copy[NEIGHBOUR_FRAME_MAX];

    if (!neighbour->claims(neighbour, copy, copy_frame(frame, copy, NEIGHBOUR_HEAD_SIZE)))
        return false;
    if (frame->size <= HEADER_SIZE + sizeof copy)
        neighbour->receive(neighbour, copy, copy_frame(frame, copy, sizeof copy));
    return true;
}

/* A frame that the tap refuses is dropped, as it would be on a real link. */
static void give_to_tap(struct net *net, const struct buffers *frame)
{
    uint64_t *counts = net->device.counts;

    device_charge(&net->device, NET_TRANSMIT, frame->size);
    if (frame->size > NET_FRAME_MAX) {
        counts[NET_OVERSIZED]++;
    } else if (net->tap_state != TAP_ATTACHED ||
               writev(net->tap.fd, frame->parts, (int)frame->count) < 0) {
        counts[NET_REFUSED]++;
    } else {
        counts[NET_SENT]++;
        counts[NET_SENT_BYTES] += frame->size;
    }
}

/* Returns true if frames must stay queued because the tap is on its way. */
static bool await_tap(struct net *net)
{
    if (net->tap_state == TAP_NOT_REQUESTED)
        net->tap_state = socket_send(net->tap.fd, "", 1, NULL) < 0 ? TAP_REFUSED : TAP_REQUESTED;
    return net->tap_state == TAP_REQUESTED;
}

static void serve_transmit(struct net *net)
{
    uint64_t bytes = 0;
    struct chain chain;

    for (unsigned i = 0; i < DEVICE_TURN_CHAINS && bytes < DEVICE_TURN_BYTES; i++) {
        if (!device_pop(&net->device, NET_TRANSMIT, &chain))
            return;
        if (await_tap(net)) {
            queue_unpop(&net->device.queues[NET_TRANSMIT]);
            return;
        }
        if (!net->neighbour || !give_to_neighbour(net->neighbour, &chain.readable))
            give_to_tap(net, &chain.readable);
        bytes += chain.readable.size;
        queue_push(&net->device.queues[NET_TRANSMIT], chain.head, 0);
    }
    device_serve_later(&net->device);
}

static void serve_neighbour(struct net *net)
{
    static const struct virtio_net_hdr_v1 header = {.num_buffers = 1};
    struct queue *queue = &net->device.queues[NET_RECEIVE];
    struct chain chain;

    for (unsigned i = 0; i < DEVICE_TURN_CHAINS; i++) {
        int64_t deadline = NEVER;

        if (net->held_size == 0)
            net->held_size = net->neighbour->send(net->neighbour, net->held, &deadline);
        if (deadline != NEVER)
            device_serve_at(&net->device, deadline);
        if (net->held_size == 0 || !queue_pop(queue, &chain))
            return;

        bool fits = buffers_write(&chain.writable, &header, sizeof header) &&
                    buffers_write(&chain.writable, net->held, net->held_size);
        queue_push(queue, chain.head, fits ? (uint32_t)(sizeof header + net->held_size) : 0);
        net->held_size = 0;
    }
    device_serve_later(&net->device);
}

/* Reads one frame from the tap into `room`. Returns its size, or 0 if there is none. */
static uint32_t receive_frame(struct net *net, struct buffers *room)
{
    static const uint16_t buffers_used = 1;
    ssize_t size = readv(net->tap.fd, room->parts, (int)room->count);

    if (size < (ssize_t)HEADER_SIZE) {
        net->tap_readable = size > 0;
        return 0;
    }
    if (!(net->device.registers.features & FEATURE(VIRTIO_NET_F_GUEST_CSUM)))
        /* Clear the header's flags, in which the tap may have marked the checksum as valid. */
        *(uint8_t *)room->parts[0].iov_base = 0;
    buffers_skip(room, offsetof(struct virtio_net_hdr_v1, num_buffers));
    buffers_write(room, &buffers_used, sizeof buffers_used);
    device_charge(&net->device, NET_RECEIVE, (uint64_t)size);
    net->device.counts[NET_RECEIVED]++;
    net->device.counts[NET_RECEIVED_BYTES] += (uint64_t)size;
    return (uint32_t)size;
}

/* While the queue has no buffers, frames wait in the tap. The guest notifies when it adds one. */
static void serve_receive(struct net *net)
{
    struct queue *queue = &net->device.queues[NET_RECEIVE];
    uint64_t bytes = 0;
    struct chain chain;

    for (unsigned i = 0; i < DEVICE_TURN_CHAINS && bytes < DEVICE_TURN_BYTES; i++) {
        if (!net->tap_readable || !device_pop(&net->device, NET_RECEIVE, &chain))
            return;

        bool usable = chain.writable.size > HEADER_SIZE;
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

    if (!net->tap_offloads_set && net->tap_state == TAP_ATTACHED)
        set_tap_offloads(net);
    serve_transmit(net);
    if (net->neighbour)
        serve_neighbour(net);
    serve_receive(net);
}

static int watch_tap(struct net *net, struct error *err)
{
    if (fcntl(net->tap.fd, F_SETFL, O_NONBLOCK) < 0 ||
        loop_watch(net->device.loop, &net->tap, EPOLLIN | EPOLLET) < 0)
        return error_errno(err, "cannot watch the tap");
    return 0;
}

/* Reads the answers on the socket, and replaces the socket with the tap once that has come. */
static void receive_tap(struct net *net)
{
    struct fd_list sent = {0};
    ssize_t size;

    while ((size = socket_receive(net->tap.fd, &(char){0}, 1, &sent)) > 0 && sent.count == 0)
        net->tap_state = TAP_REFUSED;
    if (size == 0 || (size < 0 && errno != EAGAIN))
        net->tap_state = TAP_REFUSED;
    if (sent.count > 0) {
        struct error err;

        loop_drop(net->device.loop, &net->tap);
        net->tap.fd = sent.fds[--sent.count];
        net->tap_state = watch_tap(net, &err) == 0 ? TAP_ATTACHED : TAP_REFUSED;
    }
    fd_list_close(&sent);
}

static void on_tap(struct watch *watch, uint32_t events)
{
    struct net *net = CONTAINER_OF(watch, struct net, tap);

    (void)events;
    if (net->tap_state != TAP_ATTACHED)
        receive_tap(net);
    net->tap_readable = net->tap_state == TAP_ATTACHED;
    device_serve(&net->device);
}

static void net_read_config(struct device *device, void *space)
{
    struct virtio_net_config *config = space;

    memcpy(config->mac, net_of(device)->mac, ETH_ALEN);
    config->mtu = net_of(device)->mtu;
}

static void net_reset(struct device *device)
{
    net_of(device)->tap_offloads_set = false;
}

static void destroy_neighbour(struct neighbour *neighbour)
{
    if (neighbour)
        neighbour->destroy(neighbour);
}

static void net_destroy(struct device *device)
{
    destroy_neighbour(net_of(device)->neighbour);
    loop_drop(device->loop, &net_of(device)->tap);
    free(net_of(device));
}

static const struct device_ops net_ops = {
    .name = "network",
    .id = VIRTIO_ID_NET,
    .queue_count = NET_QUEUE_COUNT,
    .read_config = net_read_config,
    .serve = net_serve,
    .reset = net_reset,
    .destroy = net_destroy,
};

int net_create(const struct device_host *host, const struct net_options *options,
               struct device **created, struct error *err)
{
    uint64_t features = OFFLOADS | (options->mac ? FEATURE(VIRTIO_NET_F_MAC) : 0) |
                        (options->mtu ? FEATURE(VIRTIO_NET_F_MTU) : 0);
    struct net *net = calloc(1, sizeof *net);

    if (!net) {
        close(options->tap);
        destroy_neighbour(options->neighbour);
        return error_set(err, ENOMEM, "cannot create the network device: out of memory");
    }
    net->tap = (struct watch){options->tap, on_tap};
    net->tap_state = options->on_demand ? TAP_NOT_REQUESTED : TAP_ATTACHED;
    net->mtu = options->mtu;
    net->neighbour = options->neighbour;
    if (options->mac)
        memcpy(net->mac, options->mac, ETH_ALEN);

    if (device_init(&net->device, &net_ops, features, host, err) < 0 || watch_tap(net, err) < 0) {
        device_destroy(&net->device);
        return -1;
    }
    *created = &net->device;
    return 0;
}
