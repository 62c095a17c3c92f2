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

int reply_result(struct exchange *exchange, const char *detail, struct error *err)
{
    (void)detail;
    return respond_with_end(exchange, HTTP_STATUS_OK, err);
}

int reply_created(struct exchange *exchange, const char *detail, struct error *err)
{
    (void)detail;
    return respond_with_end(exchange, HTTP_STATUS_CREATED, err);
}

/* A length shows a cut to more clients than chunks do, and it outlasts any proxy. The head waits
 * for the first bytes, so that a file that cannot be read gets a status. */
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

int reply_bytes(struct exchange *exchange, const char *type, struct error *err)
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

int reply_list(struct exchange *exchange, const char *key, struct error *err)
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
    TRY(exchange_stream(exchange, TYPE_JSON, "]}", 2, err));
    return exchange_end_stream(exchange, err);
}

int reply_browser(struct exchange *exchange, const char *detail, struct error *err)
{
    const char *cdp, *view;
    char base[400];

    (void)detail;
    TRY(await_end(exchange, err));

    AUTO_JSON *tokens = json_parse(exchange->link.data, exchange->link.size, err);
    if (json_unpack(tokens, "{ss ss}", "cdp", &cdp, "view", &view) < 0)
        return link_fault(&exchange->link, err);
    if (exchange->site->public_url[0])
        text_copy(base, sizeof base, exchange->site->public_url);
    else
        text_format(base, sizeof base, "http://%s", exchange->host);
    return exchange_respond_json(exchange, HTTP_STATUS_OK,
                                 json_pack("{so so}", "cdp_url",
                                           json_sprintf("ws%s/cdp/%s", base + strlen("http"), cdp),
                                           "view_url", json_sprintf("%s/view/%s/", base, view)),
                                 err);
}
