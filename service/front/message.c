#include "service/front/message.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

static struct message *message_of(http_parser *parser)
{
    return CONTAINER_OF(parser, struct message, parser);
}

/* Copies a part of the head, without trailing blanks. On the wire a separator follows each part, so
 * the buffer always has room for the NUL. */
static char *keep(struct message *message, const char *text, size_t size)
{
    char *kept = message->head + message->head_used;

    while (size > 0 && (text[size - 1] == ' ' || text[size - 1] == '\t'))
        size--;
    if (size >= sizeof message->head - message->head_used)
        return NULL;
    *(char *)mempcpy(kept, text, size) = '\0';
    message->head_used += size + 1;
    return kept;
}

/* The parser gets a head in one piece, so it calls back once for each part. */
static int on_target(http_parser *parser, const char *text, size_t size)
{
    return !(message_of(parser)->target = keep(message_of(parser), text, size));
}

static int on_name(http_parser *parser, const char *text, size_t size)
{
    struct message *message = message_of(parser);
    const char *name = keep(message, text, size);

    if (!name || message->header_count == HEADERS_MAX ||
        !text_is_name(name, size, "!#$%&'*+-.^_`|~") || strlen(name) != size)
        return -1;
    message->headers[message->header_count++] = (struct header){name};
    return 0;
}

/* A second call is for a folded line, which is refused. */
static int on_value(http_parser *parser, const char *text, size_t size)
{
    struct message *message = message_of(parser);
    struct header *header = &message->headers[message->header_count - 1];

    return header->value || memchr(text, '\0', size) ||
           !(header->value = keep(message, text, size));
}

static int on_body(http_parser *parser, const char *data, size_t size)
{
    message_of(parser)->piece = data;
    message_of(parser)->piece_size = size;
    http_parser_pause(parser, true);
    return 0;
}

static int on_end(http_parser *parser)
{
    message_of(parser)->complete = true;
    http_parser_pause(parser, true);
    return 0;
}

void message_init(struct message *message, int fd, enum http_parser_type type)
{
    message->fd = fd;
    message->watched = -1;
    message->start = message->end = message->header_count = 0;
    message->complete = false;
    http_parser_init(&message->parser, type);
}

static int gone(struct error *err)
{
    return error_set(err, ECANCELED, "the connection was closed");
}

/* Reads more input, and returns the number of bytes, or 0 at the end. The buffer must have room. */
static ssize_t receive(struct message *message, int64_t deadline, struct error *err)
{
    struct pollfd waits[] = {{message->fd, POLLIN}, {message->watched, POLLRDHUP}};

    memmove(message->input, message->input + message->start, message->end - message->start);
    message->end -= message->start;
    message->start = 0;
    for (;;) {
        ssize_t count = recv(message->fd, message->input + message->end,
                             sizeof message->input - message->end, MSG_DONTWAIT);

        if (count >= 0) {
            message->end += (size_t)count;
            return count;
        }
        if (errno != EAGAIN && errno != EINTR)
            return gone(err);
        if (poll(waits, ARRAY_LEN(waits), deadline_to_timeout(deadline)) == 0)
            return error_set(err, FAULT_TOO_SLOW, "the message came too slowly");
        if (waits[1].revents)
            return gone(err);
    }
}

/* Parses up to `size` bytes of the input. With none, it tells the parser of the end. */
static int parse(struct message *message, const http_parser_settings *callbacks, size_t size,
                 struct error *err)
{
    http_parser *parser = &message->parser;

    if (parser->http_errno == HPE_PAUSED)
        http_parser_pause(parser, false);

    size_t used = http_parser_execute(parser, callbacks, message->input + message->start, size);
    message->start += MIN(size, used); /* an error at the end counts as a byte */
    if (parser->http_errno != HPE_OK && parser->http_errno != HPE_PAUSED)
        return error_set(err, FAULT_INVALID, "bad HTTP: %s",
                         http_errno_description(parser->http_errno));
    return 0;
}

/* Returns the size of the head at the start of the input, or 0 if it is incomplete. Blank lines
 * before the head are skipped, and subtracted from `*room`. */
static size_t find_head(struct message *message, size_t *room)
{
    while (*room > 0 && message->start < message->end &&
           (message->input[message->start] == '\r' || message->input[message->start] == '\n')) {
        message->start++;
        --*room;
    }

    const char *start = message->input + message->start, *end = message->input + message->end;
    for (const char *at = start; (at = memchr(at, '\n', (size_t)(end - at)));) {
        at += 1 + (at + 1 < end && at[1] == '\r');
        if (at < end && *at == '\n')
            return (size_t)(at + 1 - start);
    }
    return 0;
}

int message_read_head(struct message *message, int64_t deadline, struct error *err)
{
    static const http_parser_settings callbacks = {.on_url = on_target,
                                                   .on_header_field = on_name,
                                                   .on_header_value = on_value,
                                                   .on_message_complete = on_end};
    size_t size, room = HEAD_SIZE_MAX;

    message->complete = false;
    message->silence_ms = SILENCE_MS;
    message->target = NULL;
    message->header_count = message->head_used = 0;
    http_parser_init(&message->parser, message->parser.type);
    while ((size = find_head(message, &room)) == 0 && message->end - message->start <= room) {
        ssize_t count = receive(message, deadline, err);

        if (count <= 0)
            return count < 0 ? -1 : gone(err);
    }
    if (size == 0 || size > room)
        return error_set(err, FAULT_TOO_LARGE, "the head is larger than %d KiB",
                         (int)(HEAD_SIZE_MAX / KIB));

    int result = parse(message, &callbacks, size, err);
    for (size_t i = 0; i < message->header_count; i++)
        message->headers[i].value = message->headers[i].value ?: "";
    if (message->parser.http_errno == HPE_CB_header_field && message->header_count == HEADERS_MAX)
        return error_set(err, FAULT_INVALID, "a head has at most %d headers", HEADERS_MAX);
    if (result == 0 && message->parser.http_major != 1)
        return error_set(err, FAULT_INVALID, "only HTTP/1.0 and 1.1 are spoken here");
    return result;
}

ssize_t message_read_body(struct message *message, const char **data, struct error *err)
{
    static const http_parser_settings callbacks = {.on_body = on_body,
                                                   .on_message_complete = on_end};

    for (message->piece_size = 0; !message->complete && message->piece_size == 0;) {
        if (message->start == message->end)
            TRY(receive(message, deadline_in_ms(message->silence_ms), err));

        size_t size = message->end - message->start;
        int result = parse(message, &callbacks, size, err);
        if (size == 0 && !message->complete)
            return gone(err);
        TRY(result);
    }
    *data = message->piece;
    return (ssize_t)message->piece_size;
}

static int too_large(size_t size_max, struct error *err)
{
    return error_set(err, FAULT_TOO_LARGE, "the body is larger than %zu bytes", size_max);
}

static int append(struct blob *blob, const char *data, size_t size, struct error *err)
{
    uint8_t *grown = realloc(blob->data, blob->size + size + 1);

    if (!grown)
        return fault_no_memory(err);
    *(char *)mempcpy(grown + blob->size, data, size) = '\0';
    *blob = (struct blob){grown, blob->size + size};
    return 0;
}

int message_read_all(struct message *message, size_t size_max, struct blob *body, struct error *err)
{
    const char *piece;
    ssize_t size;

    if (message->parser.flags & F_CONTENTLENGTH && message->parser.content_length > size_max)
        return too_large(size_max, err);
    TRY(append(body, "", 0, err));
    while ((size = message_read_body(message, &piece, err)) > 0) {
        if ((size_t)size > size_max - body->size)
            return too_large(size_max, err);
        TRY(append(body, piece, (size_t)size, err));
    }
    return (int)size;
}

ssize_t message_read_raw(struct message *message, const char **data, int64_t deadline,
                         struct error *err)
{
    if (message->start == message->end)
        TRY(receive(message, deadline, err));

    size_t size = message->end - message->start;
    *data = message->input + message->start;
    message->start = message->end;
    return (ssize_t)size;
}

const char *message_header(const struct message *message, const char *name)
{
    for (size_t i = 0; i < message->header_count; i++) {
        if (strcasecmp(message->headers[i].name, name) == 0)
            return message->headers[i].value;
    }
    return NULL;
}

int message_write_with(int fd, const void *data, size_t size, int flags, struct error *err)
{
    for (const char *rest = data; size > 0;) {
        ssize_t count = send(fd, rest, size, flags | MSG_DONTWAIT | MSG_NOSIGNAL);

        if (count < 0 && (errno != EAGAIN || io_wait(fd, POLLOUT, deadline_in_ms(SILENCE_MS)) < 0))
            return gone(err);
        rest += MAX(count, 0);
        size -= (size_t)MAX(count, 0);
    }
    return 0;
}

int message_write(int fd, const void *data, size_t size, struct error *err)
{
    return message_write_with(fd, data, size, 0, err);
}

int message_write_chunk(int fd, const void *data, size_t size, int flags, struct error *err)
{
    char head[24];

    text_format(head, sizeof head, "%zx\r\n", size);
    TRY(message_write_with(fd, head, strlen(head), MSG_MORE, err));
    TRY(message_write_with(fd, data, size, MSG_MORE, err));
    return message_write_with(fd, "\r\n", 2, flags, err);
}
