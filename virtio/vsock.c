#include "virtio/vsock.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/virtio_ids.h>
#include <string.h>
#include <sys/queue.h>
#include <sys/un.h>

#include "base/socket.h"
#include "base/text.h"
#include "virtio/vsock_stream.h"

#define HOST_CID 2
#define FIRST_HOST_PORT (1U << 30)
/* There is room to refuse every packet that the device takes from the guest in one turn. */
#define REFUSALS_MAX DEVICE_TURN_CHAINS

enum {
    RECEIVE_QUEUE,
    TRANSMIT_QUEUE,
    EVENT_QUEUE,
    QUEUE_COUNT
};

struct connection {
    struct stream stream;
    struct watch socket;
    struct vsock *vsock;
    LIST_ENTRY(connection) all;
    TAILQ_ENTRY(connection) turn;
    bool has_turn;
};

struct ports {
    uint32_t host, guest;
};

/* These are stored in snapshots. Connections are not, so a restored guest gets a transport
 * reset. */
struct vsock_counters {
    uint32_t host_ports_used;
    uint16_t resets_unanswered;
    uint16_t events_added; /* the guest's count of added event buffers at the last check */
};

struct vsock {
    struct device device;
    uint64_t guest_cid;
    struct watch listener;
    char path[sizeof(struct sockaddr_un)];
    LIST_HEAD(, connection) connections;
    unsigned connection_count;
    TAILQ_HEAD(, connection) turns; /* connections that have output, served round-robin */
    struct ports refusals[REFUSALS_MAX];
    unsigned refusal_count;
    struct vsock_counters counters;
    bool reset_due;
};

static struct vsock *vsock_of(struct device *device)
{
    return CONTAINER_OF(device, struct vsock, device);
}

static void leave_rotation(struct connection *connection)
{
    if (connection->has_turn)
        TAILQ_REMOVE(&connection->vsock->turns, connection, turn);
    connection->has_turn = false;
}

static void connection_close(struct connection *connection)
{
    struct vsock *vsock = connection->vsock;

    leave_rotation(connection);
    LIST_REMOVE(connection, all);
    vsock->connection_count--;
    vsock->device.counts[VSOCK_CLOSED]++;
    loop_drop(vsock->device.loop, &connection->socket);
    stream_free(&connection->stream);
    free(connection);
    loop_watch(vsock->device.loop, &vsock->listener, EPOLLIN);
}

/* Closes the connection if it has finished, or queues it if it has output. Call this after every
 * call into its stream. It may free the connection. */
static void connection_settle(struct connection *connection)
{
    if (stream_is_finished(&connection->stream)) {
        connection_close(connection);
    } else if (!connection->has_turn && stream_has_output(&connection->stream)) {
        TAILQ_INSERT_TAIL(&connection->vsock->turns, connection, turn);
        connection->has_turn = true;
    }
}

static void on_socket(struct watch *watch, uint32_t events)
{
    struct connection *connection = CONTAINER_OF(watch, struct connection, socket);
    struct vsock *vsock = connection->vsock;

    stream_on_socket(&connection->stream, events);
    connection_settle(connection);
    if (!TAILQ_EMPTY(&vsock->turns))
        device_serve(&vsock->device);
}

/* Takes ownership of `fd`. The caller must then initialize the connection's stream. */
static struct connection *connection_open(struct vsock *vsock, int fd)
{
    struct connection *connection = calloc(1, sizeof *connection);

    if (connection) {
        connection->vsock = vsock;
        connection->socket = (struct watch){fd, on_socket};
    }
    if (!connection || loop_watch(vsock->device.loop, &connection->socket,
                                  EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET) < 0) {
        free(connection);
        close(fd);
        return NULL;
    }
    LIST_INSERT_HEAD(&vsock->connections, connection, all);
    vsock->device.counts[VSOCK_OPENED]++;
    if (++vsock->connection_count == VSOCK_STREAMS_MAX)
        loop_watch(vsock->device.loop, &vsock->listener, 0);
    return connection;
}

static void on_listener(struct watch *watch, uint32_t events)
{
    struct vsock *vsock = CONTAINER_OF(watch, struct vsock, listener);
    int fd = loop_accept(vsock->device.loop, watch);

    (void)events;
    if (fd < 0)
        return;

    struct connection *connection = connection_open(vsock, fd);
    if (connection)
        stream_accept(&connection->stream, fd,
                      FIRST_HOST_PORT + vsock->counters.host_ports_used++ % FIRST_HOST_PORT);
}

static struct connection *find_connection(struct vsock *vsock, struct ports ports)
{
    struct connection *connection;

    LIST_FOREACH (connection, &vsock->connections, all) {
        const struct stream *stream = &connection->stream;

        if (stream->host_port == ports.host && stream->guest_port == ports.guest &&
            (stream->state == STREAM_REQUESTED || stream->state == STREAM_OPEN))
            return connection;
    }
    return NULL;
}

static bool connect_to_host(struct vsock *vsock, const struct virtio_vsock_hdr *request)
{
    char path[sizeof vsock->path + sizeof "_4294967295"];
    struct error ignored;

    if (!vsock->path[0] || vsock->connection_count == VSOCK_STREAMS_MAX)
        return false;
    text_format(path, sizeof path, "%s_%u", vsock->path, request->dst_port);

    int fd = socket_connect(AT_FDCWD, path, SOCK_STREAM | SOCK_NONBLOCK, &ignored);
    struct connection *connection = fd < 0 ? NULL : connection_open(vsock, fd);
    if (!connection)
        return false;
    stream_answer(&connection->stream, fd, request);
    connection_settle(connection);
    return true;
}

static void take_packet(struct vsock *vsock, struct buffers *packet)
{
    struct virtio_vsock_hdr header;

    if (!buffers_read(packet, &header, sizeof header) || header.src_cid != vsock->guest_cid ||
        header.dst_cid != HOST_CID || header.len > packet->size)
        return;
    buffers_limit(packet, header.len);
    vsock->device.counts[VSOCK_SENT]++;
    vsock->device.counts[VSOCK_SENT_BYTES] += header.len;

    struct ports ports = {header.dst_port, header.src_port};
    if (header.type == VIRTIO_VSOCK_TYPE_STREAM) {
        struct connection *connection = find_connection(vsock, ports);

        if (connection) {
            stream_on_packet(&connection->stream, &header, packet);
            connection_settle(connection);
            return;
        }
        if (header.op == VIRTIO_VSOCK_OP_REQUEST && connect_to_host(vsock, &header))
            return;
    }
    if (header.op != VIRTIO_VSOCK_OP_RST && vsock->refusal_count < REFUSALS_MAX)
        vsock->refusals[vsock->refusal_count++] = ports;
}

static void serve_transmit(struct vsock *vsock)
{
    struct queue *queue = &vsock->device.queues[TRANSMIT_QUEUE];
    uint64_t bytes = 0;
    struct chain chain;

    for (unsigned i = 0; i < DEVICE_TURN_CHAINS && bytes < DEVICE_TURN_BYTES; i++) {
        if (!queue_pop(queue, &chain))
            return;
        bytes += chain.readable.size;
        take_packet(vsock, &chain.readable);
        queue_push(queue, chain.head, 0);
    }
    device_serve_later(&vsock->device);
}

/* Builds the next packet for the guest. A refusal or a connection with output must be waiting. */
static bool compose_next(struct vsock *vsock, struct virtio_vsock_hdr *header, struct buffers *room)
{
    if (vsock->refusal_count > 0) {
        struct ports ports = vsock->refusals[--vsock->refusal_count];

        *header = (struct virtio_vsock_hdr){.src_port = ports.host,
                                            .dst_port = ports.guest,
                                            .type = VIRTIO_VSOCK_TYPE_STREAM,
                                            .op = VIRTIO_VSOCK_OP_RST};
        return true;
    }

    struct connection *connection = TAILQ_FIRST(&vsock->turns);
    bool composed = stream_compose(&connection->stream, header, room);
    leave_rotation(connection);
    connection_settle(connection);
    return composed;
}

static void serve_receive(struct vsock *vsock)
{
    struct queue *queue = &vsock->device.queues[RECEIVE_QUEUE];
    struct virtio_vsock_hdr header;
    struct iovec header_parts[sizeof header];
    struct chain chain;

    for (unsigned i = 0; i < DEVICE_TURN_CHAINS; i++) {
        if ((vsock->refusal_count == 0 && TAILQ_EMPTY(&vsock->turns)) || !queue_pop(queue, &chain))
            return;
        if (chain.writable.size <= sizeof header) {
            queue_push(queue, chain.head, 0);
            continue;
        }

        struct buffers front = buffers_front(&chain.writable, sizeof header, header_parts);
        buffers_skip(&chain.writable, sizeof header);
        if (!compose_next(vsock, &header, &chain.writable)) {
            queue_unpop(queue);
            continue;
        }
        header.src_cid = HOST_CID;
        header.dst_cid = vsock->guest_cid;
        buffers_write(&front, &header, sizeof header);
        vsock->device.counts[VSOCK_RECEIVED]++;
        vsock->device.counts[VSOCK_RECEIVED_BYTES] += header.len;
        queue_push(queue, chain.head, (uint32_t)sizeof header + header.len);
    }
    device_serve_later(&vsock->device);
}

/* Sends the transport reset event if one is due, and returns true once the guest has handled it.
 * The guest shows that by adding the event's buffer back. A connection made before then would be
 * reset along with the old ones. */
static bool reset_is_over(struct vsock *vsock)
{
    struct queue *queue = &vsock->device.queues[EVENT_QUEUE];
    struct vsock_counters *counters = &vsock->counters;
    struct chain chain;

    if (!vsock->reset_due && counters->resets_unanswered == 0)
        return true;

    uint16_t added = queue_watch_additions(queue);
    uint16_t answers = added - counters->events_added;
    counters->resets_unanswered -= MIN(answers, counters->resets_unanswered);
    counters->events_added = added;

    if (vsock->reset_due && queue_pop(queue, &chain)) {
        struct virtio_vsock_event event = {VIRTIO_VSOCK_EVENT_TRANSPORT_RESET};
        bool fits = buffers_write(&chain.writable, &event, sizeof event);

        queue_push(queue, chain.head, fits ? sizeof event : 0);
        counters->resets_unanswered++;
        vsock->reset_due = false;
    }
    return !vsock->reset_due && counters->resets_unanswered == 0;
}

static void vsock_serve(struct device *device)
{
    struct vsock *vsock = vsock_of(device);

    serve_transmit(vsock);
    if (reset_is_over(vsock))
        serve_receive(vsock);
}

static void vsock_read_config(struct device *device, void *space)
{
    struct virtio_vsock_config *config = space;

    config->guest_cid = vsock_of(device)->guest_cid;
}

static void close_connections(struct vsock *vsock)
{
    for (struct connection *next, *one = LIST_FIRST(&vsock->connections); one; one = next) {
        next = LIST_NEXT(one, all);
        connection_close(one);
    }
}

static void vsock_reset(struct device *device)
{
    struct vsock *vsock = vsock_of(device);

    /* A driver resets the device when it loads. Keep the connections that are waiting for that. */
    if (device->queues[RECEIVE_QUEUE].size > 0)
        close_connections(vsock);
    vsock->refusal_count = 0;
    vsock->counters.resets_unanswered = 0;
    vsock->reset_due = false;
}

static void vsock_save(struct device *device, struct state_writer *writer)
{
    state_put(writer, "VSCK", &vsock_of(device)->counters, sizeof(struct vsock_counters));
}

static int vsock_restore(struct device *device, struct state_reader *reader, struct error *err)
{
    struct vsock *vsock = vsock_of(device);

    vsock->reset_due = device->queues[EVENT_QUEUE].size > 0;
    return state_get(reader, "VSCK", &vsock->counters, sizeof vsock->counters, err);
}

static void vsock_destroy(struct device *device)
{
    struct vsock *vsock = vsock_of(device);

    close_connections(vsock);
    loop_drop(device->loop, &vsock->listener);
    free(vsock);
}

static const struct device_ops vsock_ops = {
    .name = "vsock",
    .id = VIRTIO_ID_VSOCK,
    .queue_count = QUEUE_COUNT,
    .read_config = vsock_read_config,
    .serve = vsock_serve,
    .reset = vsock_reset,
    .save = vsock_save,
    .restore = vsock_restore,
    .destroy = vsock_destroy,
};

static int start_listening(struct vsock *vsock, struct error *err)
{
    int listening = 0;

    getsockopt(vsock->listener.fd, SOL_SOCKET, SO_ACCEPTCONN, &listening,
               &(socklen_t){sizeof listening});
    if (!listening)
        return error_set(err, EINVAL, "vsock needs a listening socket");
    if (fcntl(vsock->listener.fd, F_SETFL, O_NONBLOCK) < 0 ||
        loop_watch(vsock->device.loop, &vsock->listener, EPOLLIN) < 0)
        return error_errno(err, "cannot watch the vsock socket");
    return 0;
}

int vsock_create(const struct device_host *host, const struct vsock_options *options,
                 struct device **created, struct error *err)
{
    struct vsock *vsock = calloc(1, sizeof *vsock);

    if (!vsock) {
        close(options->listener);
        return error_set(err, ENOMEM, "cannot create the vsock device: out of memory");
    }
    vsock->guest_cid = options->guest_cid;
    vsock->listener = (struct watch){options->listener, on_listener};
    if (options->path)
        text_copy(vsock->path, sizeof vsock->path, options->path);
    LIST_INIT(&vsock->connections);
    TAILQ_INIT(&vsock->turns);

    if (device_init(&vsock->device, &vsock_ops, 0, host, err) < 0 ||
        start_listening(vsock, err) < 0) {
        device_destroy(&vsock->device);
        return -1;
    }
    *created = &vsock->device;
    return 0;
}
