#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "service/front/handlers.h"

#define LINGER_MS 5000

/* Requires exactly one Host header and a plain path, so that a reverse proxy and the front cannot
 * disagree about the host. */
static int read_target(struct exchange *exchange, struct error *err)
{
    struct message *request = &exchange->request;
    unsigned hosts = 0;

    for (size_t i = 0; i < request->header_count; i++)
        hosts += strcasecmp(request->headers[i].name, "Host") == 0;
    exchange->host = message_header(request, "Host");
    if (hosts != 1 || !text_is_name(exchange->host, 300, "._-:[]"))
        return error_set(err, FAULT_INVALID, "a request needs one valid Host header");
    if (!request->target || request->target[0] != '/')
        return error_set(err, FAULT_INVALID, "the target must be a path");
    exchange->method = http_method_str(request->parser.method);
    return 0;
}

/* The service's own host name is never a preview, even if it contains something like an id. */
static bool is_for_preview(const struct exchange *exchange)
{
    const char *separator = strstr(exchange->site->public_url, "://");

    return preview_claims(exchange->host) &&
           !(separator && strcasecmp(exchange->host, separator + strlen("://")) == 0);
}

static const char *bearer_key(const struct message *request)
{
    const char *value = message_header(request, "Authorization");

    return value && strncasecmp(value, "Bearer ", 7) == 0 ? value + 7 + strspn(value + 7, " ") : "";
}

static int handle(struct exchange *exchange, struct error *err)
{
    char *query = exchange->request.target;
    const char *rest;

    TRY(read_target(exchange, err));
    exchange->key = bearer_key(&exchange->request);
    exchange->token = NULL;
    if (is_for_preview(exchange) && !e2b_claims_host(exchange))
        return preview_handle(exchange, err);

    exchange->path = strsep(&query, "?");
    exchange->query = query ?: "";
    if (e2b_claims(exchange))
        return e2b_handle(exchange, err);
    if ((rest = text_after(exchange->path, "/cdp/")))
        return cdp_handle(exchange, rest, err);
    if ((rest = text_after(exchange->path, "/view")))
        return view_handle(exchange, OP_VIEW, rest, err);
    if ((rest = text_after(exchange->path, "/watch")))
        return view_handle(exchange, OP_WATCH_BROWSER, rest, err);
    return api_handle(exchange, err);
}

/* Drains the client's input for a while. Closing a socket with unread input resets the connection,
 * and the client could lose the response. */
static void linger(struct message *request)
{
    int64_t deadline = deadline_in_ms(LINGER_MS);
    struct error ignored;
    const char *data;

    shutdown(request->fd, SHUT_WR);
    while (clock_now() < deadline && message_read_raw(request, &data, deadline, &ignored) > 0)
        continue;
}

void client_serve(struct exchange *exchange, int fd)
{
    struct message *request = &exchange->request;

    message_init(request, fd, HTTP_REQUEST);
    exchange->link = (struct link)LINK_INIT;
    for (exchange->is_last = false; !exchange->is_last;) {
        struct error err;

        exchange->answered = exchange->chunked = false;
        exchange->is_streaming = exchange->is_ending = exchange->has_content = false;
        exchange->filler = NULL;
        exchange->headers = NULL;
        request->watched = -1;

        int result = message_read_head(request, deadline_in_ms(HEAD_TIMEOUT_MS), &err);
        exchange->note_served(exchange, false);
        if (result < 0 && err.code == FAULT_TOO_SLOW && request->start == request->end)
            return;
        exchange->is_last = result < 0;
        if (result < 0 || handle(exchange, &err) < 0)
            exchange_refuse(exchange, &err);
        link_close(&exchange->link);
        exchange->note_served(exchange, false);
    }
    request->watched = -1;
    /* A stream that has no chunks and was cut short must end in a reset, so it does not linger. */
    if (exchange->chunked || !exchange->is_streaming)
        linger(request);
}
