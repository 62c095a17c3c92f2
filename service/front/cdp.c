/* The DevTools WebSocket of a sandbox's Chromium. Its URL has a token in place of an API key. */
#include "base/text.h"
#include "service/front/guest_request.h"
#include "service/front/handlers.h"
#include "service/front/proxy.h"

/* Chromium's WebSocket URL changes each time it starts, so the front asks for it. Only a WebSocket
 * is proxied, because any page from the guest would have the API's origin. */
int cdp_handle(struct exchange *exchange, const char *token, struct error *err)
{
    AUTO(guest_request_free)
    struct guest_request request = {OP_CDP, token, LOCALHOST(BROWSER_CDP_PORT), "GET",
                                    "/json/version"};

    if (!exchange->request.parser.upgrade || !exchange->request.complete)
        return error_set(err, FAULT_INVALID, "this URL is for a WebSocket");
    TRY(guest_request_make(&request, exchange, NULL, err));

    AUTO_JSON *version = json_parse(request.content.data, request.content.size, err);
    const char *url = json_get_string(version, "webSocketDebuggerUrl");
    const char *target = url ? text_after(url, "ws://" LOCALHOST(BROWSER_CDP_PORT)) : NULL;
    if (!target || !text_is_name(target, 200, "/-"))
        return error_set(err, FAULT_GUEST, "the sandbox's browser names no WebSocket");

    int guest = exchange_tunnel(exchange, OP_CDP, token, json_object(), err);
    TRY(guest);
    return proxy_run(exchange,
                     &(struct proxying){guest, target, request.authority, "", exchange->host, true},
                     err);
}
