/* Preview URLs: the host PORT-ID.SUFFIX stands for that port of that guest. */
#include <ctype.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "sandbox/registry.h"
#include "sandbox/service/front/handlers.h"
#include "sandbox/service/front/proxy.h"

/* Also one whose id is cut short, but not a name such as 10-0-0-1.example.com. */
bool preview_claims(const char *host)
{
    size_t digits = strspn(host, "0123456789");

    return proxy_find_id(host) || (digits > 0 && host[digits] == '-' &&
                                   strspn(host + digits + 1, "0123456789abcdefABCDEF") >= 4);
}

/* Ports may differ on the way through a proxy. */
static bool has_suffix(const char *rest, const char *authority)
{
    size_t length = strcspn(authority, ":");

    return length > 0 && rest[0] == '.' && strncasecmp(rest + 1, authority, length) == 0 &&
           strchr(":", rest[1 + length]);
}

static bool parse(const struct exchange *exchange, uint64_t *port, struct sandbox_id *id)
{
    const char *start = proxy_find_id(exchange->host);
    char digits[8];

    if (!start || start == exchange->host || start[-1] != '-')
        return false;
    for (size_t i = 0; i < SANDBOX_ID_LENGTH; i++)
        id->text[i] = (char)tolower((unsigned char)start[i]);
    return text_format(digits, sizeof digits, "%.*s", (int)(start - 1 - exchange->host),
                       exchange->host) &&
           text_to_number(digits, UINT16_MAX, port) && *port > 0 &&
           has_suffix(start + SANDBOX_ID_LENGTH, exchange->site->preview_authority);
}

int preview_handle(struct exchange *exchange, struct error *err)
{
    struct sandbox_id id = {0};
    char inner[32];
    uint64_t port;

    if (!parse(exchange, &port, &id))
        return error_set(err, FAULT_NOT_FOUND, "there is no such preview");
    text_format(inner, sizeof inner, "localhost:%u", (unsigned)port);

    int guest = exchange_tunnel(exchange, "preview", id.text,
                                json_pack("{sI}", "port", (json_int_t)port), err);
    TRY(guest);
    return proxy_run(
        exchange,
        &(struct proxying){guest, exchange->request.target, inner, id.text, exchange->host}, err);
}
