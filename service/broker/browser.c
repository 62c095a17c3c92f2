/* The tokens in the URLs of a sandbox's browser, and what the host tells a view page. */
#include "service/broker/browser.h"

#include <sodium.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "base/utf8.h"

struct browser_token browser_token(enum operation_id operation, const char *id)
{
    uint8_t code[crypto_auth_hmacsha256_BYTES];
    struct browser_token token;
    char text[64];

    text_format(text, sizeof text, "%s %s", operations[operation].name, id);
    crypto_auth_hmacsha256(code, (const uint8_t *)text, strlen(text), settings.secret);
    sodium_bin2hex(token.text, sizeof token.text, code, BROWSER_TOKEN_BYTES);
    return token;
}

static bool is_token(enum operation_id operation, const char *token, const char *id)
{
    return strlen(token) == sizeof(struct browser_token) - 1 &&
           sodium_memcmp(browser_token(operation, id).text, token, strlen(token)) == 0;
}

bool browser_admits(enum operation_id operation, const char *token, const char *id)
{
    if (operation == OP_DENIAL)
        return is_token(OP_VIEW, token, id) || is_token(OP_WATCH_BROWSER, token, id);
    return is_token(operation, token, id);
}

struct shown {
    enum operation_id operation;
    const char *token;
};

static bool browser_token_fits(const char *id, const void *context)
{
    const struct shown *shown = context;

    return browser_admits(shown->operation, shown->token, id);
}

bool browser_find(const char *kind, const char *token, struct sandbox_id *id)
{
    const struct operation *operation = operation_find(kind);

    return operation && usage_search(browser_token_fits, &(struct shown){operation->id, token}, id);
}

int call_browser(struct call *call)
{
    const char *id = call->id.text;

    call->result = json_pack("{ss ss ss}", "cdp", browser_token(OP_CDP, id).text, "view",
                             browser_token(OP_VIEW, id).text, "watch",
                             browser_token(OP_WATCH_BROWSER, id).text);
    return 0;
}

struct denial_search {
    const char *host;
    uint64_t port;
    char reason[128];
};

/* The last verdict counts. An answer with no address and the end of a connection are none. */
static int note_verdict(void *context, const struct dayfly_event *event)
{
    struct denial_search *search = context;
    bool fits =
        (strcasecmp(event->name, search->host) == 0 || strcmp(event->address, search->host) == 0) &&
        (event->port == 0 || event->port == search->port);

    if (fits && event->denied)
        text_copy(search->reason, sizeof search->reason, event->reason);
    else if (fits && strcmp(event->kind, "close") != 0 && (event->address[0] || event->reason[0]))
        search->reason[0] = '\0';
    return 0;
}

int call_denial(struct call *call)
{
    struct denial_search search = {call->request.name, call->request.port};

    TRY(dayfly_egress_log(call->sandbox, 0, note_verdict, &search));
    call->result = json_pack("{so}", "denial", utf8_string(search.reason));
    return 0;
}
