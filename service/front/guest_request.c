#include "service/front/guest_request.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "service/front/pixels.h"

static int fail_silent(struct error *err)
{
    return error_set(err, FAULT_GUEST, "the sandbox's browser refused, or did not answer");
}

void guest_request_free(struct guest_request *request)
{
    if (request->response)
        fd_close(&request->guest);
    free(request->response);
    blob_free(&request->content);
}

int guest_request_begin(struct guest_request *request, struct exchange *exchange, uint64_t size,
                        struct error *err)
{
    AUTO_CLOSE int guest =
        exchange_tunnel(exchange, request->operation, request->token, json_object(), err);
    char head[4 * KIB];

    if (guest < 0)
        return err->code == FAULT_GUEST
                   ? error_hint(err, "only the template \"browser\" has a browser")
                   : -1;
    if (!(request->response = malloc(sizeof *request->response)))
        return fault_no_memory(err);
    request->guest = fd_take(&guest);
    message_init(request->response, request->guest, HTTP_RESPONSE);
    request->response->watched = exchange->request.fd;

    text_format(head, sizeof head,
                "%s %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n%sContent-Length: %" PRIu64
                "\r\n\r\n",
                request->method, request->target, request->authority, request->headers ?: "", size);
    return message_write(request->guest, head, strlen(head), err) < 0 ? fail_silent(err) : 0;
}

int guest_request_await(struct guest_request *request, struct error *err)
{
    if (message_read_head(request->response, deadline_in_ms(SILENCE_MS), err) < 0)
        return fail_silent(err);

    switch (request->response->parser.status_code) {
    case HTTP_STATUS_OK:
    case HTTP_STATUS_NO_CONTENT:
        return 0;
    case HTTP_STATUS_BAD_REQUEST:
        return error_set(err, FAULT_INVALID, "the sandbox's browser refuses that");
    case HTTP_STATUS_NOT_FOUND:
        return error_set(err, FAULT_UNSUPPORTED, "the sandbox's browser is too old for that");
    case HTTP_STATUS_INSUFFICIENT_STORAGE:
        return error_set(err, FAULT_GUEST, "the sandbox cannot store that; its disk may be full");
    default:
        return fail_silent(err);
    }
}

int guest_request_make(struct guest_request *request, struct exchange *exchange,
                       const struct blob *body, struct error *err)
{
    TRY(guest_request_begin(request, exchange, body ? body->size : 0, err));
    if (body && message_write(request->guest, body->data, body->size, err) < 0)
        return fail_silent(err);
    TRY(guest_request_await(request, err));
    if (message_read_all(request->response, PIXELS_FILE_MAX, &request->content, err) < 0)
        return fail_silent(err);
    fd_close(&request->guest);
    return 0;
}
