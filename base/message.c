#include "base/message.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/io.h"

struct envelope {
    const char *error, *hint, *ended;
    uint64_t code;
    bool orderly, kept;
};

static const struct field envelope_fields[] = {
    {"error", FIELD_STRING, offsetof(struct envelope, error), .max = MESSAGE_SIZE_MAX},
    {"hint", FIELD_STRING, offsetof(struct envelope, hint), .max = MESSAGE_SIZE_MAX},
    {"code", FIELD_NUMBER, offsetof(struct envelope, code), .max = INT32_MAX},
    {"ended", FIELD_STRING, offsetof(struct envelope, ended), .max = MESSAGE_SIZE_MAX},
    {"orderly", FIELD_BOOL, offsetof(struct envelope, orderly)},
    {"kept", FIELD_BOOL, offsetof(struct envelope, kept)},
    {0},
};

int message_send(int fd, json_t *message, const struct fd_list *fds, struct error *err)
{
    AUTO_JSON *owned = message;
    char text[MESSAGE_SIZE_MAX];
    size_t size = json_dumpb(owned, text, sizeof text, JSON_COMPACT);

    if (size == 0 || size > sizeof text)
        return error_set(err, EINVAL, "cannot compose a message for the keeper");
    return socket_send(fd, text, size, fds) < 0 ? error_errno(err, "cannot reach the keeper") : 0;
}

void message_send_error(int fd, const struct error *failure)
{
    struct error ignored;

    message_send(fd,
                 json_pack("{ss ss si}", "error", failure->message, "hint", failure->hint, "code",
                           failure->code),
                 NULL, &ignored);
}

void message_send_ending(int fd, const char *cause, bool orderly, bool kept)
{
    struct error ignored;

    message_send(fd, json_pack("{ss sb sb}", "ended", cause, "orderly", orderly, "kept", kept),
                 NULL, &ignored);
}

static json_t *open_envelope(const char *text, ssize_t size, bool *orderly, struct error *err)
{
    struct envelope envelope = {.hint = "", .ended = size > 0 ? NULL : "its keeper is gone"};
    AUTO_JSON *message = size > 0 ? json_parse(text, (size_t)size, err) : json_object();

    if (!message || json_read_known(message, envelope_fields, &envelope, err) < 0)
        return NULL;
    *orderly = envelope.orderly;
    if (envelope.ended) {
        error_record(err, ESRCH, "the sandbox has %s: %s", envelope.kept ? "stopped" : "ended",
                     envelope.ended);
        if (envelope.kept)
            error_record_hint(err, "\"dayfly wake\" brings it back");
    } else if (envelope.error) {
        error_record(err, (int)envelope.code, "%s", envelope.error);
        error_record_hint(err, "%s", envelope.hint);
    } else {
        return json_incref(message);
    }
    return NULL;
}

/* A peer that closed with our request unread leaves a reset, which is reported once, ahead of
 * its last message. */
json_t *message_receive(int fd, int64_t deadline, struct fd_list *fds, struct error *err)
{
    char text[MESSAGE_SIZE_MAX];
    bool orderly;

    if (io_wait(fd, POLLIN, deadline) < 0) {
        error_record(err, ETIMEDOUT, "the sandbox's keeper does not answer");
        return NULL;
    }

    ssize_t size = socket_receive(fd, text, sizeof text, fds);
    if (size < 0 && errno == ECONNRESET)
        size = socket_receive(fd, text, sizeof text, fds);
    return open_envelope(text, size, &orderly, err);
}

int message_peek_ending(int fd, int64_t deadline, struct error *err)
{
    char text[MESSAGE_SIZE_MAX];
    bool orderly = false;

    TRY(io_wait(fd, POLLIN, deadline));

    ssize_t size = recv(fd, text, sizeof text, MSG_PEEK | MSG_DONTWAIT);
    if (size < 0 && errno == ECONNRESET)
        size = recv(fd, text, sizeof text, MSG_PEEK | MSG_DONTWAIT);
    json_decref(open_envelope(text, size, &orderly, err));
    return orderly;
}
