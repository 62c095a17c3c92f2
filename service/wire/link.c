#include "service/wire/link.h"

#include <errno.h>
#include <string.h>

#include "base/io.h"

struct header {
    uint32_t kind, size;
};

int link_fault(const struct link *link, struct error *err)
{
    AUTO_JSON *fault = link->kind == LINK_FAULT ? json_parse(link->data, link->size, err) : NULL;
    const char *message, *name, *hint = "";
    int code = FAULT_INVALID;

    if (json_unpack(fault, "{ss ss s?s}", "error", &message, "code", &name, "hint", &hint) < 0)
        return error_set(err, FAULT_INTERNAL, "a frame of kind %u came out of turn", link->kind);
    while (code < FAULT_END && strcmp(fault_name(code), name) != 0)
        code++;
    error_record(err, code, "%s", message);
    return error_hint(err, "%s", hint);
}

void link_close(struct link *link)
{
    fd_close(&link->fd);
    fd_close(&link->socket);
    free(link->data);
    link->data = NULL;
}

void link_set_timeout(const struct link *link, uint64_t timeout_ms)
{
    struct timeval timeout = {(time_t)(timeout_ms / 1000), (long)(timeout_ms % 1000) * 1000};

    setsockopt(link->fd, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

static int gone(struct error *err)
{
    return error_set(err, ECANCELED, "the call was cut off");
}

int link_send(struct link *link, enum link_kind kind, const void *data, size_t size,
              struct error *err)
{
    /* A small frame takes one write, so that its reader wakes only once. */
    struct {
        struct header header;
        char data[2 * KIB];
    } frame;
    size_t first = size <= sizeof frame.data ? size : 0;

    frame.header = (struct header){kind, (uint32_t)size};
    memcpy(frame.data, data ?: "", first);
    if (io_write(link->fd, &frame, sizeof frame.header + first) < 0 ||
        io_write(link->fd, data, size - first) < 0)
        return gone(err);
    return 0;
}

int link_send_json(struct link *link, enum link_kind kind, json_t *value, struct error *err)
{
    AUTO_JSON *owned = value;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT);

    if (owned && !text)
        return error_set(err, FAULT_INTERNAL, "out of memory");
    if (text && strlen(text) > LINK_JSON_MAX)
        return error_set(err, FAULT_TOO_LARGE, "it passes %d MiB of JSON",
                         (int)(LINK_JSON_MAX / MIB));
    return link_send(link, kind, text, text ? strlen(text) : 0, err);
}

int link_send_socket(struct link *link, int socket, struct error *err)
{
    struct header header = {LINK_SOCKET};

    if (socket_send(link->fd, &header, sizeof header, &(struct fd_list){{socket}, 1}) !=
        sizeof header)
        return gone(err);
    return 0;
}

void link_refuse(int fd, const struct error *why)
{
    AUTO_JSON *fault = fault_describe(why);
    struct {
        struct header header;
        char text[2 * sizeof *why];
    } frame;

    frame.header =
        (struct header){LINK_FAULT, (uint32_t)json_dumpb(fault, frame.text, sizeof frame.text, 0)};
    if (frame.header.size <= sizeof frame.text)
        send(fd, &frame, sizeof frame.header + frame.header.size, MSG_DONTWAIT | MSG_NOSIGNAL);
}

int link_receive(struct link *link, size_t size_max, struct error *err)
{
    AUTO(fd_list_close) struct fd_list sent = {0};
    struct header header;

    /* A descriptor arrives with the first byte. The rest of the header may need a second read,
     * because TLS between nodes can split it anywhere. */
    ssize_t first = socket_receive(link->fd, &header, sizeof header, &sent);
    size_t rest = sizeof header - (size_t)first;
    if (first <= 0 || io_read(link->fd, (char *)&header + first, rest) != (ssize_t)rest)
        return gone(err);
    if (header.size > size_max)
        return error_set(err, FAULT_TOO_LARGE, "a frame of %u bytes is too large", header.size);

    char *data = realloc(link->data, header.size + 1);
    if (!data)
        return fault_no_memory(err);
    link->data = data;
    link->kind = header.kind;
    link->size = header.size;
    data[header.size] = '\0';
    fd_close(&link->socket);
    link->socket = sent.count > 0 ? sent.fds[--sent.count] : -1;
    return io_read(link->fd, data, header.size) == (ssize_t)header.size ? 0 : gone(err);
}

json_t *link_receive_json(struct link *link, enum link_kind kind, size_t size_max,
                          struct error *err)
{
    if (link_receive(link, size_max, err) < 0)
        return NULL;
    if (link->kind == kind)
        return json_parse(link->data, link->size, err);
    error_record(err, FAULT_INTERNAL, "a frame of kind %u came out of turn", link->kind);
    return NULL;
}
