#include "virtio/vsock_stream.h"

#include <errno.h>
#include <string.h>
#include <strings.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "base/text.h"

#define GREETING_MAX 32
#define SHUTDOWN_BOTH (VIRTIO_VSOCK_SHUTDOWN_RCV | VIRTIO_VSOCK_SHUTDOWN_SEND)
#define DUE(operation) (1U << VIRTIO_VSOCK_OP_##operation)

void stream_accept(struct stream *stream, int fd, uint32_t host_port)
{
    *stream = (struct stream){.fd = fd, .state = STREAM_GREETING, .host_port = host_port};
}

void stream_answer(struct stream *stream, int fd, const struct virtio_vsock_hdr *request)
{
    *stream = (struct stream){
        .fd = fd,
        .state = STREAM_OPEN,
        .host_port = request->dst_port,
        .guest_port = request->src_port,
        .due = DUE(RESPONSE),
        .guest_window = request->buf_alloc,
    };
}

void stream_free(struct stream *stream)
{
    free(stream->backlog);
    stream->backlog = NULL;
}

bool stream_is_finished(const struct stream *stream)
{
    return stream->state == STREAM_CLOSED && !stream->due;
}

/* Ends the connection, but still delivers the data that the guest has sent. The host program's
 * writes fail from now on, because if it blocked in one it would never read that data. */
static void end(struct stream *stream, bool tell_guest)
{
    stream->due = tell_guest ? DUE(RST) : 0;
    stream->state = stream->backlog_size > 0 ? STREAM_DRAINING : STREAM_CLOSED;
    if (stream->state == STREAM_DRAINING)
        shutdown(stream->fd, SHUT_RD);
}

static void shut_down_host(struct stream *stream, uint32_t flags)
{
    if (stream->state == STREAM_OPEN && flags & ~stream->host_shutdown)
        stream->due |= DUE(SHUTDOWN);
    stream->host_shutdown |= flags;
}

static bool parse_greeting(char *line, uint32_t *port)
{
    char *rest;
    const char *verb = strtok_r(line, " \r", &rest);
    const char *number = strtok_r(NULL, " \r", &rest);
    uint64_t value;

    if (!number || strcasecmp(verb, "CONNECT") != 0 || strtok_r(NULL, " \r", &rest) ||
        !text_to_number(number, UINT32_MAX, &value))
        return false;
    *port = (uint32_t)value;
    return true;
}

/* Consumes only the CONNECT line, so that a client may send data without waiting for the reply. */
static void read_greeting(struct stream *stream)
{
    char line[GREETING_MAX];
    ssize_t count = recv(stream->fd, line, sizeof line, MSG_PEEK);
    char *newline = count > 0 ? memchr(line, '\n', (size_t)count) : NULL;

    if (!newline) {
        if (count == sizeof line || stream->host_half_closed)
            end(stream, false);
        return;
    }
    recv(stream->fd, line, (size_t)(newline + 1 - line), 0);
    *newline = '\0';
    if (line + strlen(line) != newline || !parse_greeting(line, &stream->guest_port)) {
        end(stream, false);
        return;
    }
    stream->state = STREAM_REQUESTED;
    stream->due = DUE(REQUEST);
}

/* Returns how many bytes to forward between credit updates. Linux never asks for credit, and sends
 * no more than its own buffer holds, however large the device's window is. */
static uint32_t credit_step(const struct stream *stream)
{
    return MIN(STREAM_WINDOW / 8, stream->guest_window / 2);
}

/* Sends data to the host program, and returns the number of bytes consumed. If the program no
 * longer reads, the data is dropped. */
static uint32_t forward(struct stream *stream, const struct buffers *data)
{
    struct msghdr message = {.msg_iov = data->parts, .msg_iovlen = data->count};
    ssize_t count = sendmsg(stream->fd, &message, MSG_NOSIGNAL);

    if (count < 0 && errno == EAGAIN)
        return 0;
    if (count < 0) {
        shut_down_host(stream, VIRTIO_VSOCK_SHUTDOWN_RCV);
        count = (ssize_t)data->size;
    }
    stream->forwarded += (uint32_t)count;
    if (stream->state == STREAM_OPEN &&
        stream->forwarded - stream->forwarded_told >= credit_step(stream))
        stream->due |= DUE(CREDIT_UPDATE);
    return (uint32_t)count;
}

static void flush_backlog(struct stream *stream)
{
    if (stream->backlog_size > 0) {
        struct iovec part = {stream->backlog + stream->backlog_start, stream->backlog_size};
        uint32_t count = forward(stream, &(struct buffers){&part, 1, part.iov_len});

        stream->backlog_start += count;
        stream->backlog_size -= count;
    }
    if (stream->backlog_size > 0)
        return;
    if (stream->state == STREAM_DRAINING)
        stream->state = STREAM_CLOSED;
    else if (stream->guest_shutdown & VIRTIO_VSOCK_SHUTDOWN_SEND)
        shutdown(stream->fd, SHUT_WR);
}

static bool keep_for_later(struct stream *stream, struct buffers *data)
{
    uint32_t size = (uint32_t)data->size;

    if (size > STREAM_WINDOW - stream->backlog_size)
        return false;
    if (!stream->backlog && !(stream->backlog = malloc(STREAM_WINDOW)))
        return false;
    if (stream->backlog_start + stream->backlog_size + size > STREAM_WINDOW) {
        memmove(stream->backlog, stream->backlog + stream->backlog_start, stream->backlog_size);
        stream->backlog_start = 0;
    }
    buffers_read(data, stream->backlog + stream->backlog_start + stream->backlog_size, size);
    stream->backlog_size += size;
    return true;
}

static void take_data(struct stream *stream, struct buffers *data)
{
    if (stream->guest_shutdown & VIRTIO_VSOCK_SHUTDOWN_SEND || data->size > STREAM_WINDOW) {
        end(stream, true);
        return;
    }
    if (stream->backlog_size == 0)
        buffers_skip(data, forward(stream, data));
    if (data->size > 0 && !keep_for_later(stream, data))
        end(stream, true); /* the guest has exceeded its credit */
}

void stream_on_socket(struct stream *stream, uint32_t events)
{
    stream->host_hung_up |= (events & (EPOLLHUP | EPOLLERR)) != 0;
    stream->host_half_closed |= stream->host_hung_up || events & EPOLLRDHUP;
    stream->host_readable |= stream->host_half_closed || events & EPOLLIN;

    if (stream->state == STREAM_GREETING)
        read_greeting(stream);
    if (stream->state == STREAM_REQUESTED && stream->host_hung_up)
        end(stream, !(stream->due & DUE(REQUEST)));
    if (stream->backlog_size > 0)
        flush_backlog(stream);
    if (stream->host_hung_up && stream->backlog_size == 0)
        shut_down_host(stream, VIRTIO_VSOCK_SHUTDOWN_RCV);
}

static void take_response(struct stream *stream)
{
    char line[GREETING_MAX];

    text_format(line, sizeof line, "OK %u\n", stream->host_port);
    stream->state = STREAM_OPEN;
    if (send(stream->fd, line, strlen(line), MSG_NOSIGNAL) != (ssize_t)strlen(line))
        end(stream, true);
}

static void take_shutdown(struct stream *stream, uint32_t flags)
{
    stream->guest_shutdown |= flags & SHUTDOWN_BOTH;
    if (stream->guest_shutdown == SHUTDOWN_BOTH) {
        end(stream, true);
        return;
    }
    if (stream->guest_shutdown & VIRTIO_VSOCK_SHUTDOWN_RCV) {
        shutdown(stream->fd, SHUT_RD);
        shut_down_host(stream, VIRTIO_VSOCK_SHUTDOWN_SEND);
    }
    flush_backlog(stream);
}

void stream_on_packet(struct stream *stream, const struct virtio_vsock_hdr *header,
                      struct buffers *payload)
{
    bool open = stream->state == STREAM_OPEN;

    stream->guest_window = header->buf_alloc;
    stream->guest_consumed = header->fwd_cnt;

    if (header->op == VIRTIO_VSOCK_OP_RESPONSE && stream->state == STREAM_REQUESTED)
        take_response(stream);
    else if (open && header->op == VIRTIO_VSOCK_OP_RW)
        take_data(stream, payload);
    else if (open && header->op == VIRTIO_VSOCK_OP_SHUTDOWN)
        take_shutdown(stream, header->flags);
    else if (open && header->op == VIRTIO_VSOCK_OP_CREDIT_REQUEST)
        stream->due |= DUE(CREDIT_UPDATE);
    else if (!open || header->op != VIRTIO_VSOCK_OP_CREDIT_UPDATE)
        end(stream, header->op != VIRTIO_VSOCK_OP_RST);
}

static uint32_t sendable(const struct stream *stream)
{
    uint32_t unread = stream->sent - stream->guest_consumed;

    if (stream->state != STREAM_OPEN || !stream->host_readable ||
        stream->host_shutdown & VIRTIO_VSOCK_SHUTDOWN_SEND || unread >= stream->guest_window)
        return 0;
    return MIN(stream->guest_window - unread, STREAM_PACKET_MAX);
}

bool stream_has_output(const struct stream *stream)
{
    return stream->due || sendable(stream) > 0;
}

static uint32_t read_host(struct stream *stream, struct buffers *room)
{
    buffers_limit(room, sendable(stream));

    ssize_t count = readv(stream->fd, room->parts, (int)room->count);
    if (count > 0) {
        stream->sent += (uint32_t)count;
        return (uint32_t)count;
    }
    if (count < 0 && errno == EAGAIN)
        stream->host_readable = false;
    else
        shut_down_host(stream, VIRTIO_VSOCK_SHUTDOWN_SEND);
    return 0;
}

bool stream_compose(struct stream *stream, struct virtio_vsock_hdr *header, struct buffers *room)
{
    /* A data packet also carries the credit, so it can replace a pending credit update. */
    bool may_read = !(stream->due & ~DUE(CREDIT_UPDATE)) && sendable(stream) > 0;
    uint32_t length = may_read ? read_host(stream, room) : 0;

    if (length == 0 && !stream->due)
        return false;

    uint16_t operation = length ? VIRTIO_VSOCK_OP_RW : (uint16_t)__builtin_ctz(stream->due);
    *header = (struct virtio_vsock_hdr){
        .src_port = stream->host_port,
        .dst_port = stream->guest_port,
        .len = length,
        .type = VIRTIO_VSOCK_TYPE_STREAM,
        .op = operation,
        .flags = operation == VIRTIO_VSOCK_OP_SHUTDOWN ? stream->host_shutdown : 0,
        .buf_alloc = STREAM_WINDOW,
        .fwd_cnt = stream->forwarded,
    };
    stream->forwarded_told = stream->forwarded;
    stream->due &= ~(1U << operation | DUE(CREDIT_UPDATE));
    if (header->flags == SHUTDOWN_BOTH)
        end(stream, false);
    return true;
}
