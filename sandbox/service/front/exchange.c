#include "sandbox/service/front/exchange.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/service/utf8.h"

/* No key or id is this long, so what is cut to it stays wrong. */
#define CREDENTIAL_MAX 200

static json_t *credential(const char *text)
{
    return utf8_from_bytes(text, strnlen(text, CREDENTIAL_MAX), &(bool){false});
}

static const char *bearer_key(const struct message *request)
{
    const char *value = message_header(request, "Authorization");

    return value && strncasecmp(value, "Bearer ", 7) == 0 ? value + 7 + strspn(value + 7, " ") : "";
}

int exchange_call(struct exchange *exchange, const char *operation, const char *id,
                  struct error *err)
{
    struct link *link = &exchange->link;
    int ends[2];

    link_close(link);
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_set(err, FAULT_HOST_FULL, "the service has too many connections");
    link->fd = ends[0];

    AUTO_CLOSE int theirs = ends[1];
    TRY(link_send_json(link, LINK_CALL,
                       json_pack("{ss so so ss}", "op", operation, "key",
                                 credential(bearer_key(&exchange->request)), "id", credential(id),
                                 "peer", exchange->peer),
                       err));
    if (socket_send(exchange->site->broker, "", 1, &(struct fd_list){{theirs}, 1}) < 0)
        return error_set(err, FAULT_HOST_FULL, "the service takes no calls");
    fd_close(&theirs);
    TRY(exchange_await(exchange, NEVER, err));
    return link->kind == LINK_ACCEPT ? 0 : link_fault(link, err);
}

int exchange_await(struct exchange *exchange, int64_t deadline, struct error *err)
{
    struct link *link = &exchange->link;
    struct pollfd waits[] = {{link->fd, POLLIN}, {exchange->request.watched, POLLRDHUP}};

    if (TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), deadline_to_timeout(deadline))) == 0)
        return 0;
    if (waits[1].revents)
        return error_set(err, ECANCELED, "the client has hung up");
    if (link_receive(link, LINK_JSON_MAX, err) < 0)
        return error_set(err, FAULT_INTERNAL, "the call's worker has ended");
    if (link->kind == LINK_ACCEPT || link->kind == LINK_END)
        exchange->note_served(exchange, link->kind == LINK_ACCEPT);
    return link->kind == LINK_FAULT ? link_fault(link, err) : 1;
}

int exchange_tunnel(struct exchange *exchange, const char *operation, const char *id, json_t *body,
                    struct error *err)
{
    AUTO_JSON *owned = body;

    TRY(exchange_call(exchange, operation, id, err));
    TRY(link_send_json(&exchange->link, LINK_BODY, json_incref(owned), err));
    TRY(exchange_await(exchange, NEVER, err));
    return exchange->link.socket >= 0 ? fd_take(&exchange->link.socket)
                                      : link_fault(&exchange->link, err);
}

int exchange_invite_body(struct exchange *exchange, struct error *err)
{
    static const char invitation[] = "HTTP/1.1 100 Continue\r\n\r\n";
    const char *expected = message_header(&exchange->request, "Expect");

    if (exchange->request.complete || !expected || strcasecmp(expected, "100-continue") != 0)
        return 0;
    return message_write(exchange->request.fd, invitation, strlen(invitation), err);
}

/* `framing` is the header that says where the body ends. A request whose body is unread is the
 * last. */
static int send_head(struct exchange *exchange, int status, const char *type, const char *framing,
                     struct error *err)
{
    char head[4 * KIB];

    exchange->answered = true;
    exchange->is_last |=
        !exchange->request.complete || !http_should_keep_alive(&exchange->request.parser);
    text_format(
        head, sizeof head,
        "HTTP/1.1 %d %s\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n%s%s%s",
        status, http_status_str((enum http_status)status),
        exchange->is_last ? "Connection: close\r\n" : "", exchange->headers ?: "", framing);
    if (type)
        text_append(head, sizeof head, "Content-Type: %s\r\n", type);
    text_append(head, sizeof head, "\r\n");
    return message_write(exchange->request.fd, head, strlen(head), err);
}

int exchange_respond(struct exchange *exchange, int status, const char *type, const void *body,
                     size_t size, struct error *err)
{
    char framing[48] = "";

    if (status != HTTP_STATUS_NO_CONTENT)
        text_format(framing, sizeof framing, "Content-Length: %zu\r\n", size);
    TRY(send_head(exchange, status, type, framing, err));
    return exchange->request.parser.method == HTTP_HEAD
               ? 0
               : message_write(exchange->request.fd, body, size, err);
}

int exchange_respond_json(struct exchange *exchange, int status, json_t *value, struct error *err)
{
    AUTO_JSON *owned = value;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT);

    if (!text)
        return error_set(err, FAULT_HOST_FULL, "out of memory");
    return exchange_respond(exchange, status, TYPE_JSON, text, strlen(text), err);
}

void exchange_refuse(struct exchange *exchange, const struct error *why)
{
    int status = fault_status(why->code);
    struct error ignored;

    if (why->code != FAULT_METHOD)
        exchange->headers = status == HTTP_STATUS_SERVICE_UNAVAILABLE ? "Retry-After: 2\r\n"
                            : status == HTTP_STATUS_UNAUTHORIZED ? "WWW-Authenticate: Bearer\r\n"
                                                                 : NULL;
    if (exchange->answered || why->code == ECANCELED ||
        exchange_respond_json(exchange, status, fault_describe(why), &ignored) < 0)
        exchange->is_last = true;
}

/* HTTP/1.0, which nginx speaks by default, has no chunks. */
int exchange_stream(struct exchange *exchange, const char *type, const void *data, size_t size,
                    struct error *err)
{
    if (!exchange->answered) {
        exchange->chunked = exchange->request.parser.http_minor > 0;
        exchange->is_last |= !exchange->chunked;
        TRY(send_head(exchange, HTTP_STATUS_OK, type,
                      exchange->chunked ? "X-Accel-Buffering: no\r\nTransfer-Encoding: chunked\r\n"
                                        : "X-Accel-Buffering: no\r\n",
                      err));
    }
    if (size == 0)
        return 0;
    return (exchange->chunked ? message_write_chunk : message_write)(exchange->request.fd, data,
                                                                     size, err);
}

int exchange_end_stream(struct exchange *exchange, struct error *err)
{
    return exchange->chunked ? message_write_chunk(exchange->request.fd, "", 0, err) : 0;
}
