#include "service/front/exchange.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"
#include "service/front/keep_alive.h"

/* No key or id is this long, so truncating a wrong credential to this length cannot make it
 * valid. */
#define CREDENTIAL_MAX 200

static int send_filler(struct exchange *exchange, struct error *err);

static json_t *credential(const char *text)
{
    return utf8_from_bytes(text, strnlen(text, CREDENTIAL_MAX), &(bool){false});
}

int exchange_call(struct exchange *exchange, enum operation_id operation, const char *id,
                  struct error *err)
{
    struct link *link = &exchange->link;
    AUTO_CLOSE int theirs = -1;

    link_close(link);
    if ((link->fd = socket_pair(SOCK_STREAM, &theirs, err)) < 0)
        return error_set(err, FAULT_HOST_FULL, "the service has too many connections");
    TRY(link_send_json(link, LINK_CALL,
                       json_pack("{ss so so* so ss}", "op", operations[operation].name, "key",
                                 credential(exchange->key), "token",
                                 exchange->token ? credential(exchange->token) : NULL, "id",
                                 credential(id), "peer", exchange->peer),
                       err));
    if (socket_send(exchange->site->broker, "", 1, &(struct fd_list){{theirs}, 1}) < 0)
        return error_set(err, FAULT_HOST_FULL, "the service takes no calls");
    fd_close(&theirs);
    TRY(exchange_await(exchange, err));
    return link->kind == LINK_ACCEPT ? 0 : link_fault(link, err);
}

int exchange_await(struct exchange *exchange, struct error *err)
{
    struct link *link = &exchange->link;
    struct pollfd waits[] = {{link->fd, POLLIN}, {exchange->request.watched, POLLRDHUP}};

    /* Frames can keep arriving while nothing is sent to the client, so check first if filler is
     * due. */
    for (long ready = 0; ready == 0;) {
        if (exchange->filler && clock_now() >= exchange->filler_due)
            TRY(send_filler(exchange, err));

        int64_t deadline = exchange->filler ? exchange->filler_due : NEVER;
        ready = TEMP_FAILURE_RETRY(poll(waits, ARRAY_LEN(waits), deadline_to_timeout(deadline)));
    }
    if (waits[1].revents)
        return error_set(err, ECANCELED, "the client has hung up");
    if (link_receive(link, LINK_JSON_MAX, err) < 0)
        return error_set(err, FAULT_INTERNAL, "the call's worker has ended");
    if (link->kind == LINK_ACCEPT || link->kind == LINK_END)
        exchange->note_served(exchange, link->kind == LINK_ACCEPT);
    return link->kind == LINK_FAULT ? link_fault(link, err) : 0;
}

void exchange_watch_client(struct exchange *exchange)
{
    exchange->request.watched = exchange->request.fd;
}

int exchange_begin(struct exchange *exchange, enum operation_id operation, const char *id,
                   json_t *body, struct error *err)
{
    AUTO_JSON *owned = body;

    if (!owned)
        return error_set(err, FAULT_INVALID, "a name or a path is not UTF-8 text");
    TRY(exchange_call(exchange, operation, id, err));
    return link_send_json(&exchange->link, LINK_BODY, json_incref(owned), err);
}

int exchange_take_socket(struct exchange *exchange, struct error *err)
{
    struct link *link = &exchange->link;

    TRY(link->socket < 0 ? exchange_await(exchange, err) : 0);
    return link->socket >= 0 ? fd_take(&link->socket) : link_fault(link, err);
}

int exchange_tunnel(struct exchange *exchange, enum operation_id operation, const char *id,
                    json_t *body, struct error *err)
{
    TRY(exchange_begin(exchange, operation, id, body, err));
    return exchange_take_socket(exchange, err);
}

void exchange_find_base(const struct exchange *exchange, char url[BASE_URL_SIZE])
{
    if (exchange->site->public_url[0])
        text_copy(url, BASE_URL_SIZE, exchange->site->public_url);
    else
        text_format(url, BASE_URL_SIZE, "http://%s", exchange->host);
}

int exchange_invite_body(struct exchange *exchange, struct error *err)
{
    static const char invitation[] = "HTTP/1.1 100 Continue\r\n\r\n";
    const char *expected = message_header(&exchange->request, "Expect");

    if (exchange->request.complete || !expected || strcasecmp(expected, "100-continue") != 0)
        return 0;
    return message_write(exchange->request.fd, invitation, strlen(invitation), err);
}

/* The connection closes after a request whose body was not read, or that does not ask to keep it
 * alive. */
static void note_if_last(struct exchange *exchange)
{
    exchange->is_last |=
        !exchange->request.complete || !http_should_keep_alive(&exchange->request.parser);
}

/* `framing` is the header that says where the body ends. A chunked response never has "Connection:
 * close", because Node's fetch would then accept a truncated body as complete. */
static int send_head(struct exchange *exchange, int status, const char *type, const char *framing,
                     bool body_follows, struct error *err)
{
    char head[4 * KIB];

    exchange->answered = true;
    if (!exchange->chunked)
        note_if_last(exchange);
    text_format(
        head, sizeof head,
        "HTTP/1.1 %d %s\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n%s%s%s",
        status, http_status_str((enum http_status)status),
        exchange->is_last && !exchange->chunked ? "Connection: close\r\n" : "",
        exchange->headers ?: "", framing);
    if (type)
        text_append(head, sizeof head, "Content-Type: %s\r\n", type);
    text_append(head, sizeof head, "\r\n");
    return message_write_with(exchange->request.fd, head, strlen(head), body_follows ? MSG_MORE : 0,
                              err);
}

int exchange_announce(struct exchange *exchange, const char *type, uint64_t size, struct error *err)
{
    char framing[80];

    text_format(framing, sizeof framing, "X-Accel-Buffering: no\r\nContent-Length: %" PRIu64 "\r\n",
                size);
    return send_head(exchange, HTTP_STATUS_OK, type, framing, false, err);
}

int exchange_respond(struct exchange *exchange, int status, const char *type, const void *body,
                     size_t size, struct error *err)
{
    bool has_body = size > 0 && exchange->request.parser.method != HTTP_HEAD;
    char framing[48] = "";

    if (exchange->is_streaming) {
        TRY(exchange_stream(exchange, type, size ? body : "{}", size ?: strlen("{}"), err));
        return exchange_end_stream(exchange, err);
    }
    if (status != HTTP_STATUS_NO_CONTENT)
        text_format(framing, sizeof framing, "Content-Length: %zu\r\n", size);
    TRY(send_head(exchange, status, type, framing, has_body, err));
    return has_body ? message_write(exchange->request.fd, body, size, err) : 0;
}

int exchange_respond_json(struct exchange *exchange, int status, json_t *value, struct error *err)
{
    AUTO_JSON *owned = value;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT);

    if (!text)
        return fault_no_memory(err);
    return exchange_respond(exchange, status, TYPE_JSON, text, strlen(text), err);
}

/* Writes the fault into the body, if the body's type allows that. A JSON body is completed only for
 * a client that has said that it looks for errors there. For other clients the last brace is left
 * out, so that parsing fails even if they do not notice the truncation. */
static int end_with_fault(struct exchange *exchange, const struct error *why, struct error *err)
{
    const char *type = exchange->filler ? exchange->filler->type : "";

    if (strcmp(type, TYPE_EVENTS) == 0) {
        TRY(exchange_send_event(exchange, "error", fault_describe(why), err));
        return exchange_end_stream(exchange, err);
    }
    if (strcmp(type, TYPE_JSON) != 0 || exchange->has_content)
        return 0;

    AUTO_JSON *fault = keep_alive_describe(why);
    AUTO_FREE char *text = json_dumps(fault, JSON_COMPACT);
    if (!text)
        return fault_no_memory(err);
    if (!keep_alive_is_asked_for(&exchange->request))
        return exchange_stream(exchange, type, text, strlen(text) - 1, err);
    TRY(exchange_stream(exchange, type, text, strlen(text), err));
    return exchange_end_stream(exchange, err);
}

/* Sends the error in place of a chunk's size. PandaStack's Python client shows nothing of a
 * truncated body, but it quotes a chunk size that is not a number. So the line must not start with
 * a hexadecimal digit, and must have no ';', which would end the quote. */
static int break_chunks(struct exchange *exchange, const struct error *why, struct error *err)
{
    char line[sizeof why->message + 32];

    text_format(line, sizeof line, "the call failed: %s", why->message);
    text_make_printable(line, strlen(line));
    for (char *at = line; (at = strchr(at, ';'));)
        *at = ',';
    text_append(line, sizeof line, "\r\n");
    return message_write(exchange->request.fd, line, strlen(line), err);
}

/* Reports a failure after the status has been sent. If the stream is still open afterwards, the
 * caller cuts it by closing the connection. */
static int fail_stream(struct exchange *exchange, const struct error *why, struct error *err)
{
    TRY(end_with_fault(exchange, why, err));
    if (exchange->is_streaming && exchange->chunked &&
        keep_alive_is_for_pandastack(&exchange->request))
        return break_chunks(exchange, why, err);
    return 0;
}

void exchange_refuse(struct exchange *exchange, const struct error *why)
{
    int status = fault_status(why->code);
    struct error ignored;

    if (exchange->is_streaming && why->code != ECANCELED) {
        exchange->is_last |= fail_stream(exchange, why, &ignored) < 0 || exchange->is_streaming;
        return;
    }
    if (why->code != FAULT_METHOD)
        exchange->headers = status == HTTP_STATUS_SERVICE_UNAVAILABLE ? "Retry-After: 2\r\n"
                            : status == HTTP_STATUS_UNAUTHORIZED ? "WWW-Authenticate: Bearer\r\n"
                                                                 : NULL;
    if (exchange->answered || why->code == ECANCELED ||
        exchange_respond_json(exchange, status, fault_describe(why), &ignored) < 0)
        exchange->is_last = true;
}

/* Makes closing the socket reset the connection. That works even if this process is killed. */
static void reset_on_close(int fd, bool resets)
{
    setsockopt(fd, SOL_SOCKET, SO_LINGER, &(struct linger){resets}, sizeof(struct linger));
}

/* HTTP/1.0, which nginx speaks by default, has no chunks. A body then ends with its connection, so
 * only a reset can show that it was cut. */
static int begin_stream(struct exchange *exchange, int status, const char *type, bool body_follows,
                        struct error *err)
{
    exchange->is_streaming = true;
    exchange->chunked = exchange->request.parser.http_minor > 0;
    exchange->is_last |= !exchange->chunked;
    if (!exchange->chunked)
        reset_on_close(exchange->request.fd, true);
    return send_head(exchange, status, type,
                     exchange->chunked ? "X-Accel-Buffering: no\r\nTransfer-Encoding: chunked\r\n"
                                       : "X-Accel-Buffering: no\r\n",
                     body_follows, err);
}

static int send_piece(struct exchange *exchange, const void *data, size_t size, struct error *err)
{
    TRY((exchange->chunked ? message_write_chunk : message_write_with)(
        exchange->request.fd, data, size, exchange->is_ending ? MSG_MORE : 0, err));
    exchange->filler_due = deadline_in_ms(KEEP_ALIVE_MS);
    return 0;
}

static int send_filler(struct exchange *exchange, struct error *err)
{
    const struct filler *filler = exchange->filler;

    if (!exchange->answered)
        TRY(begin_stream(exchange, filler->status, filler->type, true, err));
    return send_piece(exchange, filler->text, filler->size ?: strlen(filler->text), err);
}

int exchange_stream(struct exchange *exchange, const char *type, const void *data, size_t size,
                    struct error *err)
{
    if (!exchange->answered)
        TRY(begin_stream(exchange, HTTP_STATUS_OK, type, size > 0, err));
    if (size == 0)
        return 0;
    exchange->has_content = true;
    return send_piece(exchange, data, size, err);
}

int exchange_end_stream(struct exchange *exchange, struct error *err)
{
    exchange->is_streaming = exchange->is_ending = false;
    note_if_last(exchange);
    if (exchange->chunked)
        return message_write_chunk(exchange->request.fd, "", 0, 0, err);
    reset_on_close(exchange->request.fd, false);
    return 0;
}

/* The event is written in ASCII, because some clients also split lines at U+2028. */
int exchange_send_event(struct exchange *exchange, const char *name, json_t *data,
                        struct error *err)
{
    AUTO_JSON *owned = data;
    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT | JSON_ENSURE_ASCII);
    AUTO_JSON *event = text ? json_sprintf("event: %s\ndata: %s\n\n", name, text) : NULL;

    if (!event)
        return fault_no_memory(err);
    return exchange_stream(exchange, TYPE_EVENTS, json_string_value(event),
                           json_string_length(event), err);
}
