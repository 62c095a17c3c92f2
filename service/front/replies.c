#include "service/front/replies.h"

#include <string.h>

#include "base/text.h"

static int await_end(struct exchange *exchange, struct error *err)
{
    TRY(exchange_await(exchange, err));
    return exchange->link.kind == LINK_END ? 0 : link_fault(&exchange->link, err);
}

static int respond_with_end(struct exchange *exchange, int status, struct error *err)
{
    const struct link *link = &exchange->link;

    TRY(await_end(exchange, err));
    return exchange_respond(exchange, link->size ? status : HTTP_STATUS_NO_CONTENT,
                            link->size ? TYPE_JSON : NULL, link->data, link->size, err);
}

/* Sends a Content-Length, because more clients detect truncation by it than by chunks, and it
 * passes through any proxy. The head waits for the first bytes, so that a file that cannot be read
 * still gets an error status. */
static int send_sized(struct exchange *exchange, const char *type, struct error *err)
{
    const struct link *link = &exchange->link;
    AUTO_JSON *item = json_parse(link->data, link->size, err);
    uint64_t left = (uint64_t)json_get_integer(item, "size");

    TRY(exchange_await(exchange, err));
    TRY(exchange_announce(exchange, type, left, err));
    while (link->kind == LINK_DATA && link->size <= left) {
        TRY(message_write(exchange->request.fd, link->data, link->size, err));
        left -= link->size;
        TRY(exchange_await(exchange, err));
    }
    return link->kind == LINK_END && left == 0 ? 0 : link_fault(link, err);
}

static int reply_bytes(struct exchange *exchange, const char *type, struct error *err)
{
    const struct link *link = &exchange->link;

    TRY(exchange_await(exchange, err));
    if (link->kind == LINK_ITEM)
        return send_sized(exchange, type, err);
    TRY(exchange_stream(exchange, type, NULL, 0, err));
    while (link->kind != LINK_END) {
        TRY(exchange_stream(exchange, type, link->data, link->size, err));
        TRY(exchange_await(exchange, err));
    }
    return exchange_end_stream(exchange, err);
}

static int reply_list(struct exchange *exchange, const char *key, struct error *err)
{
    const struct link *link = &exchange->link;
    char start[32];

    text_format(start, sizeof start, "{\"%s\":[", key);
    TRY(exchange_await(exchange, err));
    TRY(exchange_stream(exchange, TYPE_JSON, start, strlen(start), err));
    for (bool first = true; link->kind == LINK_ITEM; first = false) {
        TRY(exchange_stream(exchange, TYPE_JSON, ",", !first, err));
        TRY(exchange_stream(exchange, TYPE_JSON, link->data, link->size, err));
        TRY(exchange_await(exchange, err));
    }

    /* The result's members follow the list, so its opening brace is dropped. */
    TRY(exchange_stream(exchange, TYPE_JSON, link->size ? "]," : "]}", 2, err));
    TRY(link->size ? exchange_stream(exchange, TYPE_JSON, link->data + 1, link->size - 1, err) : 0);
    return exchange_end_stream(exchange, err);
}

static int reply_browser(struct exchange *exchange, struct error *err)
{
    const char *cdp, *view, *watch;
    char base[BASE_URL_SIZE];

    TRY(await_end(exchange, err));

    AUTO_JSON *tokens = json_parse(exchange->link.data, exchange->link.size, err);
    if (json_unpack(tokens, "{ss ss ss}", "cdp", &cdp, "view", &view, "watch", &watch) < 0)
        return link_fault(&exchange->link, err);
    exchange_find_base(exchange, base);
    return exchange_respond_json(exchange, HTTP_STATUS_OK,
                                 json_pack("{so so so}", "cdp_url",
                                           json_sprintf("ws%s/cdp/%s", base + strlen("http"), cdp),
                                           "view_url", json_sprintf("%s/view/%s/", base, view),
                                           "watch_url", json_sprintf("%s/watch/%s/", base, watch)),
                                 err);
}

static int reply_merge(struct exchange *exchange, struct error *err)
{
    TRY(await_end(exchange, err));

    json_t *result = json_parse(exchange->link.data, exchange->link.size, err);
    int status = json_object_get(result, "conflicts") ? HTTP_STATUS_CONFLICT : HTTP_STATUS_OK;
    /* Filler has sent another status, so this is a late error. */
    if (status != HTTP_STATUS_OK && exchange->is_streaming)
        json_set_number(result, "http_status", HTTP_STATUS_CONFLICT);
    return exchange_respond_json(exchange, status, result, err);
}

int reply_send(struct exchange *exchange, const struct route *route, struct error *err)
{
    switch (route->reply) {
    case REPLY_BYTES:
        return reply_bytes(exchange, route->detail, err);
    case REPLY_LIST:
        return reply_list(exchange, route->detail, err);
    case REPLY_BROWSER:
        return reply_browser(exchange, err);
    case REPLY_MERGE:
        return reply_merge(exchange, err);
    case REPLY_OUTPUT:
        return reply_output(exchange, route->detail, err);
    case REPLY_EVENTS:
        return reply_events(exchange, err);
    case REPLY_CREATED:
        return respond_with_end(exchange, HTTP_STATUS_CREATED, err);
    default:
        return respond_with_end(exchange, HTTP_STATUS_OK, err);
    }
}
