#include "guest/channel.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/io.h"

int channel_open(struct channel *channel, int fd, size_t frame_max, struct error *err)
{
    *channel = (struct channel){fd, frame_max, malloc(frame_max + 1), .deadline = NEVER};
    return channel->buffer ? 0 : error_errno(err, "cannot allocate a frame");
}

int channel_allow(struct channel *channel, size_t frame_max, struct error *err)
{
    uint8_t *buffer = realloc(channel->buffer, frame_max + 1);

    if (!buffer)
        return error_errno(err, "cannot allocate a frame");
    channel->buffer = buffer;
    channel->frame_max = frame_max;
    return 0;
}

void channel_close(struct channel *channel)
{
    fd_close(&channel->fd);
    free(channel->buffer);
    channel->buffer = NULL;
}

static int await(struct channel *channel, short events, struct error *err)
{
    do {
        int64_t idle_deadline = channel->timeout_ms ? deadline_in_ms(channel->timeout_ms) : NEVER;

        if (io_wait(channel->fd, events, MIN(idle_deadline, channel->deadline)) >= 0)
            return 0;
    } while (clock_now() < channel->deadline && channel->keep_waiting &&
             channel->keep_waiting(channel->context));
    return error_set(err, ETIMEDOUT, "the guest does not answer");
}

static int peer_is_gone(struct error *err)
{
    return error_set(err, ECONNRESET, "the connection to the guest was closed");
}

static int write_parts(struct channel *channel, struct iovec *parts, size_t count,
                       struct error *err)
{
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};

    while (parts[count - 1].iov_len > 0) {
        ssize_t sent = sendmsg(channel->fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT);

        if (sent < 0 && errno == ENOTSOCK && (sent = writev(channel->fd, parts, (int)count)) < 0)
            return error_errno(err, "cannot write a frame");
        if (sent < 0 && errno != EAGAIN && errno != EINTR)
            return peer_is_gone(err);
        if (sent < 0)
            TRY(await(channel, POLLOUT, err));
        for (struct iovec *part = parts; sent > 0; part++) {
            size_t step = MIN((size_t)sent, part->iov_len);

            *part = (struct iovec){(char *)part->iov_base + step, part->iov_len - step};
            sent -= (ssize_t)step;
        }
    }
    return 0;
}

int channel_write(struct channel *channel, const void *data, size_t size, struct error *err)
{
    return write_parts(channel, &(struct iovec){(void *)data, size}, 1, err);
}

int channel_read(struct channel *channel, void *data, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(channel->fd, (char *)data + done, size - done, MSG_DONTWAIT);

        if (count < 0 && errno == ENOTSOCK)
            count = read(channel->fd, (char *)data + done, size - done);
        if (count > 0)
            done += (size_t)count;
        else if (count == 0 || (errno != EAGAIN && errno != EINTR))
            return peer_is_gone(err);
        else
            TRY(await(channel, POLLIN, err));
    }
    return 0;
}

int channel_send(struct channel *channel, enum frame_type type, const void *head, size_t head_size,
                 const void *tail, size_t tail_size, struct error *err)
{
    struct frame_header header = {(uint32_t)(head_size + tail_size), type, PROTOCOL_VERSION};
    struct iovec parts[3] = {{&header, sizeof header}};
    size_t count = 1;

    if (head_size > 0)
        parts[count++] = (struct iovec){(void *)head, head_size};
    if (tail_size > 0)
        parts[count++] = (struct iovec){(void *)tail, tail_size};
    return write_parts(channel, parts, count, err);
}

int channel_send_empty(struct channel *channel, enum frame_type type, struct error *err)
{
    return channel_send(channel, type, NULL, 0, NULL, 0, err);
}

void channel_send_failure(struct channel *channel, const struct error *failure)
{
    uint32_t code = (uint32_t)failure->code;
    struct error ignored;

    channel_send(channel, FRAME_FAILED, &code, sizeof code, failure->message,
                 strlen(failure->message), &ignored);
}

/* Replaces invalid error codes, and those that have a special meaning to the caller, with EIO. A
 * guest must not be able to make its caller believe that the sandbox has ended or is paused. */
static int sanitize_code(uint32_t code)
{
    bool ours = code == ESRCH || code == EBUSY || code == ECANCELED || code == ECONNRESET;

    return code == 0 || code > EHWPOISON || ours ? EIO : (int)code;
}

int channel_receive(struct channel *channel, struct frame *frame, struct error *err)
{
    struct frame_header header;
    uint32_t code;

    if (channel->deadline != NEVER && clock_now() >= channel->deadline)
        return error_set(err, ETIMEDOUT, "the guest took too long");
    TRY(channel_read(channel, &header, sizeof header, err));
    if (header.version != PROTOCOL_VERSION)
        return error_set(err, EPROTO, "a frame has protocol version %u, not %d", header.version,
                         PROTOCOL_VERSION);
    if (header.size > channel->frame_max)
        return error_set(err, EPROTO, "a frame of %u bytes is too large: the limit is %zu",
                         header.size, channel->frame_max);
    TRY(channel_read(channel, channel->buffer, header.size, err));
    channel->buffer[header.size] = '\0';
    *frame = (struct frame){header.type, header.size, channel->buffer};

    if (frame->type != FRAME_FAILED)
        return 0;
    TRY(frame_take(frame, &code, sizeof code, err));
    return error_set(err, sanitize_code(code), "%s",
                     frame->data[0] ? (char *)frame->data : "it failed, and no reason was given");
}

int channel_expect(struct channel *channel, enum frame_type type, struct frame *frame,
                   struct error *err)
{
    TRY(channel_receive(channel, frame, err));
    return frame->type == type ? 0 : frame_refuse(frame, err);
}

int frame_take(struct frame *frame, void *out, size_t size, struct error *err)
{
    if (frame->size < size)
        return error_set(err, EPROTO, "a frame of type %u is too short", frame->type);
    memcpy(out, frame->data, size);
    frame->data += size;
    frame->size -= (uint32_t)size;
    return 0;
}

char *frame_text(const struct frame *frame, size_t max, struct error *err)
{
    if (frame->size <= max && strlen((char *)frame->data) == frame->size)
        return (char *)frame->data;
    error_record(err, EPROTO, "a frame of type %u has a bad name in it", frame->type);
    return NULL;
}

int frame_refuse(const struct frame *frame, struct error *err)
{
    return error_set(err, EPROTO, "a frame of type %u came out of turn", frame->type);
}
