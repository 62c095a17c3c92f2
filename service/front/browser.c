/* The two routes to a sandbox's Chromium: the DevTools WebSocket and the view page. Each URL has a
 * token in place of an API key. */
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "service/front/assets.h"
#include "service/front/handlers.h"
#include "service/front/pixels.h"
#include "service/front/proxy.h"

#define TOKEN_MAX 64
#define INPUT_SIZE_MAX (256 * KIB)
#define SHOWN_URL_MAX (3 * KIB)

#define TEXT_OF(number) #number
#define LOCALHOST(port) "127.0.0.1:" TEXT_OF(port)

/* The page loads only our files, and shows the guest only as pixels and as the text of a field. */
#define PAGE_HEADERS                                                                            \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "        \
    "connect-src 'self'; img-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action " \
    "'none'\r\n"                                                                                \
    "Referrer-Policy: no-referrer\r\nCross-Origin-Opener-Policy: same-origin\r\n"               \
    "Cross-Origin-Resource-Policy: same-origin\r\n"

/* A request that the front itself makes to a server in the guest, and the response. */
struct guest_request {
    enum operation_id operation;
    const char *token, *authority;
    const char *method, *target;
    const char *body; /* JSON, or NULL */
    struct message *response;
    struct blob content;
};

static void guest_request_free(struct guest_request *request)
{
    free(request->response);
    blob_free(&request->content);
}

static int ask(struct guest_request *request, int guest, struct error *err)
{
    const char *body = request->body ?: "";
    char head[512];

    text_format(head, sizeof head,
                "%s %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\nContent-Type: " TYPE_JSON
                "\r\nContent-Length: %zu\r\n\r\n",
                request->method, request->target, request->authority, strlen(body));
    TRY(message_write(guest, head, strlen(head), err));
    TRY(message_write(guest, body, strlen(body), err));
    TRY(message_read_head(request->response, deadline_in_ms(SILENCE_MS), err));
    return message_read_all(request->response, PIXELS_FILE_MAX, &request->content, err);
}

static int ask_guest(struct exchange *exchange, struct guest_request *request, struct error *err)
{
    AUTO_CLOSE int guest =
        exchange_tunnel(exchange, request->operation, request->token, json_object(), err);

    if (guest < 0)
        return err->code == FAULT_GUEST
                   ? error_hint(err, "only the template \"browser\" has a browser")
                   : -1;
    if (!(request->response = malloc(sizeof *request->response)))
        return fault_no_memory(err);
    message_init(request->response, guest, HTTP_RESPONSE);
    request->response->watched = exchange->request.fd;

    int status = ask(request, guest, err) < 0 ? 0 : request->response->parser.status_code;
    if (status == HTTP_STATUS_BAD_REQUEST)
        return error_set(err, FAULT_INVALID,
                         "the browser refuses that; an address must be http or https");
    if (status / 100 != 2)
        return error_set(err, FAULT_GUEST, "the sandbox's browser refused, or did not answer");
    return 0;
}

/* Chromium's WebSocket URL changes each time it starts, so the front asks for it. Only a WebSocket
 * is proxied, because any page from the guest would have the API's origin. */
int browser_handle_cdp(struct exchange *exchange, const char *token, struct error *err)
{
    AUTO(guest_request_free)
    struct guest_request request = {OP_CDP, token, LOCALHOST(BROWSER_CDP_PORT), "GET",
                                    "/json/version"};

    if (!exchange->request.parser.upgrade || !exchange->request.complete)
        return error_set(err, FAULT_INVALID, "this URL is for a WebSocket");
    TRY(ask_guest(exchange, &request, err));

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

/* Copies the frame's number and URL from the guest's response. The URL stays percent-encoded, and
 * is dropped if it has any other character. */
static void add_frame_headers(char *headers, size_t size, const struct message *response)
{
    const char *number = message_header(response, "X-Frame"),
               *url = message_header(response, "X-Url");
    char shown[SHOWN_URL_MAX];

    text_copy(shown, sizeof shown, url ?: "");
    text_format(headers, size, "%sX-Frame: %llu\r\nX-Url: %s\r\n", PAGE_HEADERS,
                strtoull(number ?: "", NULL, 10),
                text_is_name(shown, sizeof shown, "%-._~:/?#[]@!$&'()*+,;=") ? shown : "");
}

static int send_frame(struct exchange *exchange, const char *token, struct error *err)
{
    AUTO(blob_free) struct blob picture = {0};
    char target[48], headers[SHOWN_URL_MAX + 512];
    uint64_t after;

    if (!text_to_number(text_after(exchange->query, "after=") ?: "0", INT64_MAX, &after))
        return error_set(err, FAULT_INVALID, "\"after\" must be a number");
    text_format(target, sizeof target, "/frame?after=%llu", (unsigned long long)after);

    AUTO(guest_request_free)
    struct guest_request request = {OP_VIEW, token, LOCALHOST(BROWSER_VIEW_PORT), "GET", target};
    TRY(ask_guest(exchange, &request, err));
    if (request.content.size == 0)
        return exchange_respond(exchange, HTTP_STATUS_NO_CONTENT, NULL, NULL, 0, err);
    TRY(pixels_transcode(request.content.data, request.content.size, &picture, err));
    add_frame_headers(headers, sizeof headers, request.response);
    exchange->headers = headers;

    int result =
        exchange_respond(exchange, HTTP_STATUS_OK, "image/jpeg", picture.data, picture.size, err);
    exchange->headers = NULL;
    return result;
}

static int pass_input(struct exchange *exchange, const char *token, struct error *err)
{
    AUTO(blob_free) struct blob events = {0};
    AUTO(guest_request_free)
    struct guest_request request = {OP_VIEW, token, LOCALHOST(BROWSER_VIEW_PORT), "POST", "/input"};

    TRY(exchange_invite_body(exchange, err));
    TRY(message_read_all(&exchange->request, INPUT_SIZE_MAX, &events, err));
    request.body = (const char *)events.data;
    TRY(ask_guest(exchange, &request, err));
    return exchange_respond(exchange, HTTP_STATUS_NO_CONTENT, NULL, NULL, 0, err);
}

int browser_handle_view(struct exchange *exchange, const char *rest, struct error *err)
{
    static const struct {
        const char *name, *type, *text;
    } files[] = {
        {"/", "text/html; charset=utf-8", asset_page_html},
        {"/page.css", "text/css; charset=utf-8", asset_page_css},
        {"/page.js", "text/javascript; charset=utf-8", asset_page_js},
    };
    const char *name = rest + strcspn(rest, "/");
    bool reads = exchange->request.parser.method == HTTP_GET;
    char token[TOKEN_MAX];

    text_format(token, sizeof token, "%.*s", (int)(name - rest), rest);
    exchange->headers = PAGE_HEADERS;
    if (reads && strcmp(name, "/frame") == 0)
        return send_frame(exchange, token, err);
    if (exchange->request.parser.method == HTTP_POST && strcmp(name, "/input") == 0)
        return pass_input(exchange, token, err);
    for (size_t i = 0; reads && i < ARRAY_LEN(files); i++) {
        if (strcmp(name, files[i].name) == 0)
            return exchange_respond(exchange, HTTP_STATUS_OK, files[i].type, files[i].text,
                                    strlen(files[i].text), err);
    }
    return error_set(err, FAULT_NOT_FOUND, "there is no such route");
}
