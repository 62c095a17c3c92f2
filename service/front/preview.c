/* Preview URLs: the hosts PORT-TOKEN.SUFFIX and PORT-ID.SUFFIX stand for that port of a guest. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "service/front/handlers.h"
#include "service/front/proxy.h"
#include "store/registry.h"

/* This also claims a host whose id is truncated, but not a name such as 10-0-0-1.example.com. */
bool preview_claims(const char *host)
{
    size_t digits = strspn(host, "0123456789");

    return proxy_find_id(host) || (digits > 0 && host[digits] == '-' &&
                                   strspn(host + digits + 1, "0123456789abcdefABCDEF") >= 4);
}

/* Compares the host names without their ports, which a reverse proxy may change. */
static bool has_suffix(const char *rest, const char *authority)
{
    size_t length = strcspn(authority, ":");

    return length > 0 && rest[0] == '.' && strncasecmp(rest + 1, authority, length) == 0 &&
           strchr(":", rest[1 + length]);
}

struct preview {
    uint64_t port;
    char secret[PREVIEW_TOKEN_LENGTH + 1]; /* a token or an id, in lower case */
    char inner[INNER_HOST_SIZE];           /* the host that the guest's server is asked for */
};

static bool parse(const struct exchange *exchange, struct preview *preview)
{
    const char *host = exchange->host, *dash = strchr(host, '-');
    size_t length = dash ? proxy_measure_secret(dash + 1) : 0;
    char digits[8];

    if (length == 0)
        return false;
    for (size_t i = 0; i < length; i++)
        preview->secret[i] = (char)tolower((unsigned char)dash[1 + i]);
    return text_format(digits, sizeof digits, "%.*s", (int)(dash - host), host) &&
           text_to_number(digits, UINT16_MAX, &preview->port) && preview->port > 0 &&
           has_suffix(dash + 1 + length, exchange->site->preview_authority);
}

/* The sandbox can name the host that its servers are to be asked for, with "{port}" in it. */
static void choose_host(struct preview *preview, const struct link *link)
{
    AUTO_JSON *item = json_parse(link->data, link->size, &(struct error){0});
    const char *host = json_get_string(item, "host") ?: "", *port = strstr(host, "{port}");

    if (!text_is_name(host, sizeof preview->inner, "._-:[]{}"))
        return;
    if (port)
        text_format(preview->inner, sizeof preview->inner, "%.*s%u%s", (int)(port - host), host,
                    (unsigned)preview->port, port + strlen("{port}"));
    else
        text_copy(preview->inner, sizeof preview->inner, host);
}

static int open_by_id(struct exchange *exchange, struct preview *preview, struct error *err)
{
    const char *token = message_header(&exchange->request, TRAFFIC_TOKEN_HEADER);

    TRY(exchange_begin(exchange, OP_PREVIEW, preview->secret,
                       json_pack("{sI ss*}", "port", (json_int_t)preview->port, "token", token),
                       err));
    TRY(exchange_await(exchange, err));
    if (exchange->link.kind == LINK_ITEM)
        choose_host(preview, &exchange->link);
    return exchange_take_socket(exchange, err);
}

/* A token is sent with its port, so that the worker can check both before it accepts the call. */
static int open_tunnel(struct exchange *exchange, struct preview *preview, struct error *err)
{
    char ticket[PREVIEW_TICKET_LENGTH + 1];

    if (strlen(preview->secret) == SANDBOX_ID_LENGTH)
        return open_by_id(exchange, preview, err);
    text_format(ticket, sizeof ticket, "%s%04x", preview->secret, (unsigned)preview->port);

    int guest = exchange_tunnel(exchange, OP_SIGNED_PREVIEW, ticket, json_object(), err);
    if (guest < 0 && err->code == FAULT_NOT_FOUND)
        error_record(err, FAULT_NOT_FOUND,
                     "there is no such preview; it may have expired or been revoked");
    return guest;
}

int preview_handle(struct exchange *exchange, struct error *err)
{
    struct preview preview = {0};

    if (!parse(exchange, &preview))
        return error_set(err, FAULT_NOT_FOUND, "there is no such preview");
    text_format(preview.inner, sizeof preview.inner, "localhost:%u", (unsigned)preview.port);

    int guest = open_tunnel(exchange, &preview, err);
    TRY(guest);
    return proxy_run(exchange,
                     &(struct proxying){guest, exchange->request.target, preview.inner,
                                        preview.secret, exchange->host},
                     err);
}
