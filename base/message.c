#include "base/message.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/io.h"

int message_send(int fd, json_t *message, const struct fd_list *fds, struct error *err)
{
    AUTO_JSON *owned = message;
    char text[MESSAGE_SIZE_MAX];
    size_t size = json_dumpb(owned, text, sizeof text, JSON_COMPACT);

    if (size == 0 || size > sizeof text)
        return error_set(err, EINVAL, "cannot compose a message");
    return socket_send(fd, text, size, fds) < 0 ? error_errno(err, "cannot send a message") : 0;
}

void message_send_error(int fd, const struct error *failure)
{
    struct error ignored;

    message_send(fd,
                 json_pack("{ss ss si}", "error", failure->message, "hint", failure->hint, "code",
                           failure->code),
                 NULL, &ignored);
}

static json_t *parse(const char *text, ssize_t size, struct error *err)
{
    AUTO_JSON *message = size > 0 ? json_parse(text, (size_t)size, err) : NULL;
    const char *failure = json_get_string(message, "error");

    if (size <= 0)
        error_record(err, ENOTCONN, "the other process has closed the connection");
    if (!failure)
        return json_incref(message);
    error_record(err, (int)json_get_integer(message, "code"), "%s", failure);
    error_record_hint(err, "%s", json_get_string(message, "hint") ?: "");
    return NULL;
}

/* If the peer closed the connection without reading our request, the first receive fails with
 * ECONNRESET. The peer's last message is still queued, so this tries once more. */
json_t *message_receive(int fd, int64_t deadline, struct fd_list *fds, struct error *err)
{
    char text[MESSAGE_SIZE_MAX];

    if (io_wait(fd, POLLIN, deadline) < 0) {
        error_record(err, ETIMEDOUT, "the other process does not answer");
        return NULL;
    }

    ssize_t size = socket_receive(fd, text, sizeof text, fds);
    if (size < 0 && errno == ECONNRESET)
        size = socket_receive(fd, text, sizeof text, fds);
    return parse(text, size, err);
}

json_t *message_peek(int fd, struct error *err)
{
    char text[MESSAGE_SIZE_MAX];
    ssize_t size = recv(fd, text, sizeof text, MSG_PEEK | MSG_DONTWAIT);

    if (size < 0 && errno == ECONNRESET)
        size = recv(fd, text, sizeof text, MSG_PEEK | MSG_DONTWAIT);
    return parse(text, size, err);
}
