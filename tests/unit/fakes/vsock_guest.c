#include "tests/unit/fakes/vsock_guest.h"

#include <fcntl.h>
#include <string.h>

#include "base/socket.h"
#include "base/text.h"
#include "tests/unit/fakes/files.h"

#define HOST_CID 2
#define RECEIVE_BUFFERS 8
#define EVENT_BUFFERS 4

void guest_plug(struct driver *guest, const char *path)
{
    struct error err;

    unlink(path);

    struct vsock_options options = {GUEST_CID, socket_listen(AT_FDCWD, path, SOCK_STREAM, &err),
                                    path};
    MUST(options.listener >= 0 && vsock_create(&guest->host, &options, &guest->device, &err) == 0);
}

static void fill_queue(struct driver *guest, unsigned queue, unsigned count, uint32_t size)
{
    for (unsigned i = 0; i < count; i++)
        driver_add(guest, queue, &WRITABLE(driver_allocate(guest, NULL, size), size), 1);
    driver_kick(guest, queue);
}

void guest_start(struct driver *guest)
{
    driver_start(guest, LINUX_FEATURES);
    fill_queue(guest, EVENT_QUEUE, EVENT_BUFFERS, sizeof(struct virtio_vsock_event));
    fill_queue(guest, RECEIVE_QUEUE, RECEIVE_BUFFERS,
               sizeof(struct virtio_vsock_hdr) + RECEIVE_ROOM);
}

void guest_open(struct driver *guest)
{
    driver_open(guest, 16 * MIB);
    guest_plug(guest, "vsock");
    guest_start(guest);
}

struct virtio_vsock_hdr guest_header(uint32_t guest_port, uint32_t host_port)
{
    return (struct virtio_vsock_hdr){.src_cid = GUEST_CID,
                                     .dst_cid = HOST_CID,
                                     .src_port = guest_port,
                                     .dst_port = host_port,
                                     .type = VIRTIO_VSOCK_TYPE_STREAM,
                                     .buf_alloc = GUEST_WINDOW};
}

void guest_queue(struct driver *guest, struct virtio_vsock_hdr header, uint16_t operation,
                 const void *data, uint32_t size)
{
    header.op = operation;
    header.len += size;

    struct vring_desc parts[] = {
        READABLE(driver_allocate(guest, &header, sizeof header), sizeof header),
        READABLE(driver_allocate(guest, data, size), size),
    };
    driver_add(guest, TRANSMIT_QUEUE, parts, size > 0 ? 2 : 1);
}

void guest_send(struct driver *guest, struct virtio_vsock_hdr header, uint16_t operation,
                const void *data, uint32_t size)
{
    guest_queue(guest, header, operation, data, size);
    driver_kick(guest, TRANSMIT_QUEUE);
}

void guest_shut_down(struct driver *guest, struct virtio_vsock_hdr header, uint32_t flags)
{
    header.flags = flags;
    guest_send(guest, header, VIRTIO_VSOCK_OP_SHUTDOWN, NULL, 0);
}

struct packet guest_receive(struct driver *guest)
{
    struct packet packet = {0};

    loop_settle(&guest->loop);

    const struct vring_used_elem *used = driver_take(guest, RECEIVE_QUEUE);
    if (!used)
        return packet;

    struct vring_desc buffer = guest->queues[RECEIVE_QUEUE].ring.desc[used->id];
    MUST(used->len <= buffer.len);
    memcpy(&packet, driver_at(guest, buffer.addr), used->len);
    MUST(used->len == sizeof packet.header + packet.header.len);
    MUST(packet.header.src_cid == HOST_CID && packet.header.dst_cid == GUEST_CID);
    driver_offer(guest, RECEIVE_QUEUE, (uint16_t)used->id);
    driver_kick(guest, RECEIVE_QUEUE);
    return packet;
}

int host_dial(const char *text)
{
    struct error err;
    int fd = socket_connect(AT_FDCWD, "vsock", SOCK_STREAM | SOCK_NONBLOCK, &err);

    MUST(fd >= 0);
    send_text(fd, text);
    return fd;
}

struct link link_open(struct driver *guest)
{
    char greeting[32];

    text_format(greeting, sizeof greeting, "CONNECT %d\n", GUEST_PORT);

    int host = host_dial(greeting);
    struct virtio_vsock_hdr request = guest_receive(guest).header;
    struct link link = {host, guest_header(request.dst_port, request.src_port)};

    MUST(request.op == VIRTIO_VSOCK_OP_REQUEST);
    guest_send(guest, link.header, VIRTIO_VSOCK_OP_RESPONSE, NULL, 0);
    MUST(text_after(receive_text(host), "OK "));
    return link;
}
