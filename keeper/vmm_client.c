#include "keeper/vmm_client.h"

#include <errno.h>
#include <poll.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"

struct fault {
    const char *message, *hint, *kind;
};

static const struct field fault_fields[] = {
    {"fault_message", FIELD_STRING, offsetof(struct fault, message), true, .max = VMM_ANSWER_MAX},
    {"fault_hint", FIELD_STRING, offsetof(struct fault, hint), .max = VMM_ANSWER_MAX},
    {"fault_kind", FIELD_STRING, offsetof(struct fault, kind), .max = VMM_ANSWER_MAX},
    {0},
};

int vmm_send(int api, const char *route, json_t *body, const struct fd_list *fds, struct error *err)
{
    AUTO_JSON *owned = body;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT);
    char request[4 * KIB];

    if (!text ||
        !text_format(request, sizeof request, "%s HTTP/1.1\r\nContent-Length: %zu\r\n\r\n%s", route,
                     strlen(text), text))
        return error_set(err, ENOMEM, "cannot compose a request for the VMM");
    if (socket_send(api, request, strlen(request), fds) != (ssize_t)strlen(request))
        return error_set(err, EPIPE, "the VMM takes no requests");
    return 0;
}

static int code_of(const char *kind)
{
    if (strcmp(kind, "disk_full") == 0)
        return ENOSPC;
    return strcmp(kind, "unusable_snapshot") == 0 ? EBADMSG : EINVAL;
}

static int read_fault(const char *body, size_t size, struct error *err)
{
    AUTO_JSON *answer = json_parse(body, size, err);
    struct fault fault = {.hint = "", .kind = ""};

    if (!answer || json_read_known(answer, fault_fields, &fault, err) < 0)
        return error_set(err, EPROTO, "the VMM's answer makes no sense");
    error_record(err, code_of(fault.kind), "%s", fault.message);
    return error_hint(err, "%s", fault.hint);
}

/* Returns 1 for success, and 0 while the answer is not all there. */
static int read_answer(const char *text, size_t size, struct error *err)
{
    static const char length_header[] = "\r\nContent-Length: ";
    const char *body = strstr(text, "\r\n\r\n");
    const char *length = strstr(text, length_header);

    if (!body)
        return 0;
    if (text_after(text, "HTTP/1.1 204 "))
        return 1;
    body += 4;

    size_t body_size = size - (size_t)(body - text);
    if (length && body_size < strtoul(length + strlen(length_header), NULL, 10))
        return 0;
    return read_fault(body, body_size, err);
}

int vmm_await(int api, int64_t deadline, struct error *err)
{
    char text[VMM_ANSWER_MAX + 1];
    int state = 0;

    for (size_t size = 0; state == 0;) {
        if (size == VMM_ANSWER_MAX)
            return error_set(err, EPROTO, "the VMM's answer is too long");
        if (io_wait(api, POLLIN, deadline) < 0)
            return error_set(err, ETIMEDOUT, "the VMM does not answer");

        ssize_t count = recv(api, text + size, VMM_ANSWER_MAX - size, MSG_DONTWAIT);
        if (count <= 0)
            return error_set(err, EPIPE, "the VMM has ended");
        size += (size_t)count;
        text[size] = '\0';
        state = read_answer(text, size, err);
    }
    return state < 0 ? -1 : 0;
}
