/* The view page, and the routes that it calls. Its URL has a token in place of an API key. A token
 * under /view/ drives the sandbox's browser, and one under /watch/ only shows it. */
#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "service/front/assets.h"
#include "service/front/guest_request.h"
#include "service/front/handlers.h"
#include "service/front/pixels.h"
#include "service/front/view_state.h"
#include "service/wire/crossings.h"

#define TOKEN_MAX 64
#define INPUT_SIZE_MAX MIB
#define FILE_SIZE_MAX GIB
#define SHOWN_URL_MAX (3 * KIB)
#define QUERY_MAX (3 * KIB)

/* The page loads only our files, and shows the guest only as pixels and as text. */
#define PAGE_HEADERS                                                                            \
    "Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; "        \
    "connect-src 'self'; img-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action " \
    "'none'; require-trusted-types-for 'script'\r\n"                                            \
    "Referrer-Policy: no-referrer\r\nCross-Origin-Opener-Policy: same-origin\r\n"               \
    "Cross-Origin-Resource-Policy: same-origin\r\n"
#define DATA_HEADERS \
    "Content-Security-Policy: sandbox\r\nCross-Origin-Resource-Policy: same-origin\r\n"

/* One call of the view page. */
struct viewing {
    struct exchange *exchange;
    struct guest_request request;
    char token[TOKEN_MAX], target[QUERY_MAX + 32];
    char headers[SHOWN_URL_MAX + 512]; /* of the response */
};

static bool only_watches(const struct viewing *viewing)
{
    return viewing->request.operation == OP_WATCH_BROWSER;
}

static bool allows(const struct viewing *viewing, enum crossing crossing)
{
    return !only_watches(viewing) && !(viewing->exchange->site->closed_crossings & crossing);
}

static int require(const struct viewing *viewing, enum crossing crossing, const char *what,
                   struct error *err)
{
    return allows(viewing, crossing)
               ? 0
               : error_set(err, FAULT_FORBIDDEN, "the operator has turned off %s", what);
}

static int respond_empty(struct viewing *viewing, struct error *err)
{
    viewing->exchange->headers = NULL;
    return exchange_respond(viewing->exchange, HTTP_STATUS_NO_CONTENT, NULL, NULL, 0, err);
}

static int ask_guest(struct viewing *viewing, struct error *err)
{
    return guest_request_make(&viewing->request, viewing->exchange, NULL, err);
}

static int send_setup(struct viewing *viewing, struct error *err)
{
    return exchange_respond_json(viewing->exchange, HTTP_STATUS_OK,
                                 json_pack("{sb sb sb sb sb}", "drive", !only_watches(viewing),
                                           "copy", allows(viewing, CROSSING_COPY), "paste",
                                           allows(viewing, CROSSING_PASTE), "download",
                                           allows(viewing, CROSSING_DOWNLOAD), "upload",
                                           allows(viewing, CROSSING_UPLOAD)),
                                 err);
}

/* Copies the frame's number and URL from the guest's response. The URL stays percent-encoded, and
 * is dropped if it has any other character. */
static void add_frame_headers(struct viewing *viewing)
{
    const char *number = message_header(viewing->request.response, "X-Frame"),
               *url = message_header(viewing->request.response, "X-Url");
    char shown[SHOWN_URL_MAX];

    text_copy(shown, sizeof shown, url ?: "");
    text_append(viewing->headers, sizeof viewing->headers, "X-Frame: %llu\r\nX-Url: %s\r\n",
                strtoull(number ?: "", NULL, 10),
                text_is_name(shown, sizeof shown, "%-._~:/?#[]@!$&'()*+,;=") ? shown : "");
}

static int send_frame(struct viewing *viewing, struct error *err)
{
    const struct blob *content = &viewing->request.content;
    AUTO(blob_free) struct blob picture = {0};

    TRY(ask_guest(viewing, err));
    if (content->size == 0)
        return respond_empty(viewing, err);
    TRY(pixels_transcode(content->data, content->size, &picture, err));
    add_frame_headers(viewing);
    return exchange_respond(viewing->exchange, HTTP_STATUS_OK, "image/jpeg", picture.data,
                            picture.size, err);
}

/* A guest cannot tell a denial from a failure of the network, so the host says which it was. */
static json_t *find_denial(struct viewing *viewing, json_t *failure)
{
    struct exchange *exchange = viewing->exchange;
    struct link *link = &exchange->link;
    struct error ignored;

    if (exchange_begin(exchange, OP_DENIAL, viewing->token,
                       json_pack("{sO sO}", "name", json_object_get(failure, "host"), "port",
                                 json_object_get(failure, "port")),
                       &ignored) < 0 ||
        exchange_await(exchange, &ignored) < 0)
        return json_string("");

    AUTO_JSON *answer = json_parse(link->data, link->size, &ignored);
    return json_string(json_get_string(answer, "denial") ?: "");
}

static int send_state(struct viewing *viewing, struct error *err)
{
    TRY(ask_guest(viewing, err));
    if (viewing->request.content.size == 0)
        return respond_empty(viewing, err);

    json_t *state = view_state_read(&viewing->request.content, err);
    json_t *failure = json_object_get(state, "failure");
    if (!state)
        return -1;
    if (json_is_object(failure))
        json_object_set_new(failure, "denial", find_denial(viewing, failure));
    return exchange_respond_json(viewing->exchange, HTTP_STATUS_OK, state, err);
}

static int pass_body(struct viewing *viewing, struct error *err)
{
    AUTO(blob_free) struct blob body = {0};

    TRY(exchange_invite_body(viewing->exchange, err));
    TRY(message_read_all(&viewing->exchange->request, INPUT_SIZE_MAX, &body, err));
    TRY(guest_request_make(&viewing->request, viewing->exchange, &body, err));
    return respond_empty(viewing, err);
}

static int pass_paste(struct viewing *viewing, struct error *err)
{
    TRY(require(viewing, CROSSING_PASTE, "pasting into this browser", err));
    return pass_body(viewing, err);
}

/* The guest is asked even if copying is off, since the page must know whether there was any text.
 */
static int send_copy(struct viewing *viewing, struct error *err)
{
    TRY(ask_guest(viewing, err));

    AUTO_JSON *text = view_clipboard_read(&viewing->request.content, err);
    if (!text)
        return -1;
    if (json_string_length(text) > 0)
        TRY(require(viewing, CROSSING_COPY, "copying out of this browser", err));
    return exchange_respond_json(viewing->exchange, HTTP_STATUS_OK, json_pack("{sO}", "text", text),
                                 err);
}

static bool read_length(const struct message *message, uint64_t max, uint64_t *length)
{
    return text_to_number(message_header(message, "Content-Length") ?: "", max, length);
}

/* Relays a body of exactly `left` bytes. */
static int relay(struct message *from, int to, uint64_t left, struct error *err)
{
    const char *data;

    for (ssize_t size; (size = message_read_body(from, &data, err)) != 0; left -= (size_t)size) {
        TRY(size);
        if ((uint64_t)size > left)
            break;
        TRY(message_write(to, data, (size_t)size, err));
    }
    return from->complete && left == 0 ? 0 : error_set(err, FAULT_GUEST, "the file was cut off");
}

static int send_download(struct viewing *viewing, struct error *err)
{
    struct guest_request *request = &viewing->request;
    char name[12 * VIEW_NAME_MAX + 1];
    uint64_t size;

    TRY(require(viewing, CROSSING_DOWNLOAD, "saving this browser's downloads", err));
    TRY(guest_request_begin(request, viewing->exchange, 0, err));
    TRY(guest_request_await(request, err));
    if (!read_length(request->response, INT64_MAX, &size))
        return error_set(err, FAULT_GUEST, "the sandbox's browser sent nothing usable");
    view_name_encode(message_header(request->response, "X-Name") ?: "", name, sizeof name);
    text_append(viewing->headers, sizeof viewing->headers,
                "Content-Disposition: attachment; filename*=UTF-8''%s\r\n", name);
    TRY(exchange_announce(viewing->exchange, "application/octet-stream", size, err));
    return relay(request->response, viewing->exchange->request.fd, size, err);
}

static int pass_upload(struct viewing *viewing, struct error *err)
{
    struct message *upload = &viewing->exchange->request;
    uint64_t size;

    TRY(require(viewing, CROSSING_UPLOAD, "sending files to this browser", err));
    if (!read_length(upload, FILE_SIZE_MAX, &size))
        return error_set(err, FAULT_TOO_LARGE, "a file needs a Content-Length of at most 1 GiB");
    TRY(guest_request_begin(&viewing->request, viewing->exchange, size, err));
    TRY(exchange_invite_body(viewing->exchange, err));

    /* A guest that stops reading has usually said why. */
    int relayed = relay(upload, viewing->request.guest, size, err);
    if (relayed < 0)
        shutdown(viewing->request.guest, SHUT_WR);
    TRY(guest_request_await(&viewing->request, err));
    return relayed < 0 ? -1 : respond_empty(viewing, err);
}

static const struct view_route {
    const char *method, *path;
    int (*serve)(struct viewing *viewing, struct error *err);
    bool is_for_watchers;
} routes[] = {
    {"GET", "/setup", send_setup, true}, {"GET", "/frame", send_frame, true},
    {"GET", "/state", send_state, true}, {"POST", "/input", pass_body},
    {"POST", "/copy", send_copy},        {"POST", "/paste", pass_paste},
    {"GET", "/download", send_download}, {"POST", "/upload", pass_upload},
};

static int serve_route(struct viewing *viewing, const struct view_route *route, struct error *err)
{
    struct exchange *exchange = viewing->exchange;
    const char *query = exchange->query;

    if (only_watches(viewing) && !route->is_for_watchers)
        return error_set(err, FAULT_FORBIDDEN, "this link only watches the browser");
    if (query[0] && !text_is_name(query, QUERY_MAX, "%-._~!*'()+=&"))
        return error_set(err, FAULT_INVALID, "the query is too long, or is not percent-encoded");
    text_format(viewing->target, sizeof viewing->target, "%s%s%s", route->path, query[0] ? "?" : "",
                query);
    viewing->request.method = route->method;
    exchange->headers = viewing->headers;

    int result = route->serve(viewing, err);
    exchange->headers = NULL;
    guest_request_free(&viewing->request);
    return result;
}

static int send_asset(struct exchange *exchange, int status, const struct asset *asset,
                      struct error *err)
{
    exchange->headers = PAGE_HEADERS;
    return exchange_respond(exchange, status, asset->type, asset->text, strlen(asset->text), err);
}

static const struct asset *find_asset(const char *name)
{
    for (const struct asset *asset = view_assets; asset->name; asset++) {
        if (strcmp(name, asset->name) == 0)
            return asset;
    }
    return NULL;
}

/* The page's own links are relative, so its URL must end in a slash. */
static int add_slash(struct viewing *viewing, struct error *err)
{
    text_format(viewing->headers, sizeof viewing->headers, "Location: %s/\r\n", viewing->token);
    viewing->exchange->headers = viewing->headers;

    int result = exchange_respond(viewing->exchange, HTTP_STATUS_FOUND, NULL, NULL, 0, err);
    viewing->exchange->headers = NULL;
    return result;
}

int view_handle(struct exchange *exchange, enum operation_id operation, const char *rest,
                struct error *err)
{
    const char *role =
        operation == OP_WATCH_BROWSER ? "X-Viewer: watcher\r\n" : "X-Viewer: person\r\n";
    struct viewing viewing = {exchange,
                              {operation, viewing.token, LOCALHOST(BROWSER_VIEW_PORT),
                               .target = viewing.target, .headers = role},
                              .headers = DATA_HEADERS};
    const char *token = rest + (rest[0] == '/'), *path = token + strcspn(token, "/");

    text_format(viewing.token, sizeof viewing.token, "%.*s", (int)(path - token), token);
    for (size_t i = 0; i < ARRAY_LEN(routes); i++) {
        if (strcmp(path, routes[i].path) == 0 && strcmp(exchange->method, routes[i].method) == 0)
            return serve_route(&viewing, &routes[i], err);
    }
    if (exchange->request.parser.method != HTTP_GET)
        return error_set(err, FAULT_NOT_FOUND, "there is no such route");
    if (!path[0] && rest[0] == '/' && text_is_name(viewing.token, TOKEN_MAX, ""))
        return add_slash(&viewing, err);

    const struct asset *asset = find_asset(strcmp(path, "/") == 0 ? "/page.html" : path);
    return asset ? send_asset(exchange, HTTP_STATUS_OK, asset, err)
                 : send_asset(exchange, HTTP_STATUS_NOT_FOUND, find_asset("/missing.html"), err);
}
