/* The routes of E2B's protocol. This file finds a request's handler and its credentials, and turns
 * a failure into E2B's form. */
#include <sodium.h>
#include <string.h>
#include <strings.h>

#include "base/text.h"
#include "service/front/e2b/connect.h"
#include "service/front/e2b/handlers.h"
#include "service/front/handlers.h"
#include "service/front/proxy.h"

#define KEY_HEADER "X-API-Key"
#define ID_HEADER "E2b-Sandbox-Id"
#define TOKEN_HEADER "X-Access-Token"
/* On E2B, servers in the guest listen on these ports. Here the front stands in for both. */
#define ENVD_PORT "49983"
#define CELLS_PORT "49999"

enum kind {
    CONTROL,       /* JSON, with an API key */
    CONTROL_BYTES, /* a file, with a token in its URL */
    GUEST,         /* JSON, with a sandbox's token, as all that follow have */
    GUEST_BYTES,   /* a file */
    RPC_UNARY,     /* one message each way */
    RPC_STREAM,    /* one message, and then a stream from the server */
    RPC_INPUT,     /* a stream from the client */
};

#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"

static const struct e2b_route {
    const char *method, *path;
    enum kind kind;
    e2b_handler *handle;
} routes[] = {
    {"POST", "/sandboxes", CONTROL, e2b_create},
    {"POST", "/v2/sandboxes", CONTROL, e2b_create},
    {"GET", "/sandboxes", CONTROL, e2b_list_running},
    {"GET", "/v2/sandboxes", CONTROL, e2b_list_sandboxes},
    {"GET", "/sandboxes/*", CONTROL, e2b_get},
    {"DELETE", "/sandboxes/*", CONTROL, e2b_kill},
    {"POST", "/sandboxes/*/connect", CONTROL, e2b_connect},
    {"POST", "/v2/sandboxes/*/connect", CONTROL, e2b_connect},
    {"POST", "/sandboxes/*/resume", CONTROL, e2b_resume},
    {"POST", "/sandboxes/*/pause", CONTROL, e2b_pause},
    {"POST", "/sandboxes/*/timeout", CONTROL, e2b_set_timeout},
    {"POST", "/sandboxes/*/refreshes", CONTROL, e2b_refresh},
    {"POST", "/sandboxes/*/fork", CONTROL, e2b_fork},
    {"PUT", "/sandboxes/*/network", CONTROL, e2b_set_network},
    {"GET", "/sandboxes/*/metrics", CONTROL, e2b_get_metrics},
    {"GET", "/sandboxes/*/logs", CONTROL, e2b_get_logs},
    {"GET", "/v2/sandboxes/*/logs", CONTROL, e2b_get_log_entries},
    {"POST", "/sandboxes/*/snapshots", CONTROL, e2b_create_snapshot},
    {"GET", "/snapshots", CONTROL, e2b_list_snapshots},

    {"POST", "/v3/templates", CONTROL, e2b_request_build},
    {"GET", "/templates/aliases/*", CONTROL, e2b_find_template},
    {"DELETE", "/templates/*", CONTROL, e2b_remove_template},
    {"GET", "/templates/*/files/*", CONTROL, e2b_offer_upload},
    {"PUT", "/templates/*/files/*", CONTROL_BYTES, e2b_upload_part},
    {"POST", "/v2/templates/*/builds/*", CONTROL, e2b_start_build},
    {"GET", "/templates/*/builds/*/status", CONTROL, e2b_read_build},

    {"GET", "/health", GUEST, e2b_health},
    {"GET", "/files", GUEST_BYTES, e2b_download},
    {"POST", "/files", GUEST_BYTES, e2b_upload},

    {"POST", PROCESS "Start", RPC_STREAM, e2b_start_process},
    {"POST", PROCESS "Connect", RPC_STREAM, e2b_connect_process},
    {"POST", PROCESS "List", RPC_UNARY, e2b_list_processes},
    {"POST", PROCESS "Update", RPC_UNARY, e2b_update_process},
    {"POST", PROCESS "SendInput", RPC_UNARY, e2b_send_input},
    {"POST", PROCESS "StreamInput", RPC_INPUT, e2b_stream_input},
    {"POST", PROCESS "CloseStdin", RPC_UNARY, e2b_close_stdin},
    {"POST", PROCESS "SendSignal", RPC_UNARY, e2b_send_signal},

    {"POST", FILESYSTEM "Stat", RPC_UNARY, e2b_stat},
    {"POST", FILESYSTEM "ListDir", RPC_UNARY, e2b_list_directory},
    {"POST", FILESYSTEM "MakeDir", RPC_UNARY, e2b_make_directory},
    {"POST", FILESYSTEM "Move", RPC_UNARY, e2b_move},
    {"POST", FILESYSTEM "Remove", RPC_UNARY, e2b_remove},
    {"POST", FILESYSTEM "WatchDir", RPC_STREAM, e2b_watch},
    {"POST", FILESYSTEM "CreateWatcher", RPC_UNARY, e2b_open_watcher},
    {"POST", FILESYSTEM "GetWatcherEvents", RPC_UNARY, e2b_read_watcher},
    {"POST", FILESYSTEM "RemoveWatcher", RPC_UNARY, e2b_close_watcher},

    {"POST", "/execute", GUEST, e2b_run_code},
    {"POST", "/contexts", GUEST, e2b_open_context},
    {"GET", "/contexts", GUEST, e2b_list_contexts},
    {"DELETE", "/contexts/*", GUEST, e2b_remove_context},
    {"POST", "/contexts/*/restart", GUEST, e2b_restart_context},
};

/* What Dayfly leaves out. Each entry also covers the paths below it, and goes before the routes. */
static const struct {
    const char *path, *feature;
} left_out[] = {
    {"/teams", "teams"},
    {"/volumes", "volumes"},
    {"/volumecontent", "volumes"},
    {"/api-keys", "route for keys; the operator runs \"dayfly key\""},
    {"/secrets", "secret without its hosts; give a network rule the header's value itself"},
    {"/templates/tags", "tags"},
    {"/templates/*/tags", "tags"},
    {"/sandboxes/metrics", "metrics of several sandboxes at once"},
    {"/sandboxes/*/paused-retention", "time limit for a paused sandbox"},
};

static const char *find_left_out(const char *path)
{
    char parts[1][PART_MAX];

    for (size_t i = 0; i < ARRAY_LEN(left_out); i++) {
        int next = path_match(left_out[i].path, path, parts);

        if (next == '\0' || next == '/')
            return left_out[i].feature;
    }
    return NULL;
}

static const struct e2b_route *find_route(const struct exchange *exchange, char (*parts)[PART_MAX])
{
    for (const struct e2b_route *route = routes; route < routes + ARRAY_LEN(routes); route++) {
        if (strcmp(route->method, exchange->method) == 0 &&
            path_match(route->path, exchange->path, parts) == '\0')
            return route;
    }
    return NULL;
}

static const char *find_token(const struct message *request)
{
    return message_header(request, TOKEN_HEADER) ?: message_header(request, TRAFFIC_TOKEN_HEADER);
}

/* Older releases of the code interpreter's SDK call it by this host, whatever their settings. */
bool e2b_claims_host(const struct exchange *exchange)
{
    return text_after(exchange->host, CELLS_PORT "-") && find_token(&exchange->request);
}

bool e2b_claims(const struct exchange *exchange)
{
    const struct message *request = &exchange->request;
    char parts[2][PART_MAX];

    if (e2b_claims_host(exchange) || find_route(exchange, parts))
        return true;
    return !text_after(exchange->path, "/v1/") && !message_header(request, "Authorization") &&
           (message_header(request, KEY_HEADER) || message_header(request, ID_HEADER));
}

/* ---- Failures ---- */

static const struct meaning {
    int code, status;
    const char *rpc_code;
    int rpc_status;
} meanings[] = {
    {FAULT_INVALID, 400, "invalid_argument", 400},
    {FAULT_TOO_LARGE, 413, "invalid_argument", 400},
    {FAULT_UNAUTHORIZED, 401, "unauthenticated", 401},
    {FAULT_FORBIDDEN, 403, "permission_denied", 403},
    {FAULT_NOT_FOUND, 404, "not_found", 404},
    {FAULT_CONFLICT, 409, "failed_precondition", 400},
    {FAULT_QUOTA, 429, "resource_exhausted", 429},
    {FAULT_HOST_FULL, 503, "resource_exhausted", 429},
    {FAULT_UNREACHABLE, 503, "unavailable", 503},
    {FAULT_UNSUPPORTED, 501, "unimplemented", 501},
    /* To the SDKs, 502 means that the sandbox is not running. */
    {FAULT_GUEST, 500, "internal", 500},
    {E2B_NOT_RUNNING, 502, "unavailable", 502},
    {E2B_EXISTS, 409, "already_exists", 409},
    {E2B_TIMED_OUT, 504, "deadline_exceeded", 504},
    {E2B_OUTPUT_LOST, 500, "data_loss", 500},
};

static struct meaning find_meaning(int code)
{
    for (size_t i = 0; i < ARRAY_LEN(meanings); i++) {
        if (meanings[i].code == code)
            return meanings[i];
    }

    int fault = fault_for(code, false);
    return fault != code ? find_meaning(fault)
                         : (struct meaning){code, fault_status(code), "internal", 500};
}

/* The SDKs would otherwise try again after any 429. */
static const char *choose_headers(int status)
{
    return status == HTTP_STATUS_SERVICE_UNAVAILABLE ? "Retry-After: 2\r\n"
           : status == HTTP_STATUS_TOO_MANY_REQUESTS ? "Should-Retry: false\r\n"
                                                     : NULL;
}

/* Returns -1 if the connection must be cut instead. That is also how the SDKs learn that a sandbox
 * has ended during a stream. */
static int refuse(struct e2b_call *call, enum kind kind)
{
    struct exchange *exchange = call->exchange;
    const struct error *why = call->err;
    struct meaning meaning = find_meaning(why->code);
    bool is_rpc = kind >= RPC_UNARY && why->code != E2B_NOT_RUNNING;
    AUTO_JSON *error = json_pack(
        "{so so}", "code", is_rpc ? json_string(meaning.rpc_code) : json_integer(meaning.status),
        "message", e2b_describe_error(why));
    if (why->code == ECANCELED)
        return -1;
    if (is_rpc && kind != RPC_UNARY)
        return e2b_end_messages(call, json_pack("{sO}", "error", error));
    if (exchange->answered)
        return -1;
    exchange->headers = choose_headers(meaning.status);
    return e2b_respond(call, is_rpc ? meaning.rpc_status : meaning.status, json_incref(error));
}

/* ---- Requests ---- */

/* An RPC names its user as Basic authentication does, with no password. */
static int read_user(struct e2b_call *call, struct blob *user)
{
    const char *value = message_header(&call->exchange->request, "Authorization");

    if (!value || strncasecmp(value, "Basic ", strlen("Basic ")) != 0)
        return 0;
    TRY(connect_decode_bytes(value + strlen("Basic "), user, call->err));
    user->data[strcspn((char *)user->data, ":")] = '\0';
    call->user = user->data[0] ? (const char *)user->data : NULL;
    return 0;
}

static int read_rpc(struct e2b_call *call, enum kind kind)
{
    const struct message *request = &call->exchange->request;
    const char *wanted = kind == RPC_UNARY ? TYPE_JSON : TYPE_CONNECT;
    const char *encoding = message_header(request, "Content-Encoding") ?: "identity";
    AUTO_JSON *extra = NULL;

    if (strncasecmp(message_header(request, "Content-Type") ?: "", wanted, strlen(wanted)) != 0 ||
        strcasecmp(encoding, "identity") != 0)
        return error_set(call->err, FAULT_UNSUPPORTED, "this call takes only uncompressed %s",
                         wanted);
    if (kind == RPC_UNARY)
        return (call->message = connect_read_whole(&call->body, call->err)) ? 0 : -1;

    int count = connect_read_message(&call->body, &call->message, call->err);
    if (count > 0 && kind == RPC_STREAM) {
        int more = connect_read_message(&call->body, &extra, call->err);

        count = more < 0 ? -1 : count + more;
    }
    TRY(count);
    return count == 1 ? 0 : error_set(call->err, FAULT_INVALID, "this call takes one message");
}

/* After Sandbox.connect(), the Python SDK 2.20 sends the token without the sandbox's id. */
static int find_by_token(struct e2b_call *call)
{
    const char *token = call->exchange->token;
    uint8_t hash[crypto_hash_sha256_BYTES];
    char digest[64];

    crypto_hash_sha256(hash, (const uint8_t *)token, strlen(token));
    sodium_bin2base64(digest, sizeof digest, hash, sizeof hash,
                      sodium_base64_VARIANT_ORIGINAL_NO_PADDING);
    return e2b_find_signer(call, json_string(""), json_string(""), digest);
}

static int serve(struct e2b_call *call, const struct e2b_route *route)
{
    const struct exchange *exchange = call->exchange;
    const char *port = message_header(&exchange->request, "E2b-Sandbox-Port") ?: ENVD_PORT;
    const char *feature = find_left_out(exchange->path);
    AUTO(blob_free) struct blob user = {0};

    if (feature)
        return error_set(call->err, FAULT_UNSUPPORTED, "this is not supported: Dayfly has no %s",
                         feature);
    if (strcmp(port, ENVD_PORT) != 0 && strcmp(port, CELLS_PORT) != 0)
        return error_set(call->err, FAULT_UNSUPPORTED, "reach a guest's port by its own host name");
    if (!route)
        return error_set(call->err, FAULT_UNSUPPORTED,
                         "this is not supported: Dayfly does not serve this route of E2B's");
    if (!(call->query = e2b_parse_query(exchange->query, call->err)))
        return -1;
    if (!text_percent_decode(call->parts[0]) || !text_percent_decode(call->parts[1]))
        return error_set(call->err, FAULT_INVALID, "the path has a NUL");
    if (call->is_for_guest && !call->id[0] && call->exchange->token[0])
        TRY(find_by_token(call));
    if (route->kind >= RPC_UNARY) {
        TRY(read_user(call, &user));
        TRY(read_rpc(call, route->kind));
    } else if (route->kind == CONTROL || route->kind == GUEST) {
        TRY((call->message = connect_read_whole(&call->body, call->err)) ? 0 : -1);
    }
    return route->handle(call);
}

static void take_credentials(struct e2b_call *call, const struct e2b_route *route)
{
    struct exchange *exchange = call->exchange;
    const struct message *request = &exchange->request;
    const char *id = message_header(request, ID_HEADER);

    if (!id && e2b_claims_host(exchange)) {
        text_copy(call->found_id.text, sizeof call->found_id.text,
                  exchange->host + strlen(CELLS_PORT "-"));
        id = call->found_id.text;
    }
    call->is_for_guest = route ? route->kind >= GUEST : id != NULL;
    if (call->is_for_guest) {
        call->id = id ?: "";
        exchange->token = find_token(request) ?: "";
    } else {
        call->id = route && strstr(route->path, "/sandboxes/*") ? call->parts[0] : "";
        exchange->key = message_header(request, KEY_HEADER) ?: exchange->key;
    }
}

/* A caller without a valid key or token is told only that, whatever else is wrong. */
static void prefer_lack_of_right(struct e2b_call *call)
{
    struct error cause = *call->err;

    if (cause.code == ECANCELED || cause.code == FAULT_UNAUTHORIZED || e2b_authenticate(call) == 0)
        *call->err = cause;
    if (call->err->code == FAULT_UNAUTHORIZED && !call->exchange->token)
        error_record_hint(call->err, "\"dayfly e2b-env\" prints the variables to set");
    else if (call->err->code == FAULT_NOT_FOUND)
        call->err->hint[0] = '\0'; /* it would name a route under /v1 */
}

/* Whoever has only a signed URL must not learn the id, a path of the host or the owner's quota. Of
 * a worker's faults, e2b_explain leaves these two only if they are about the file. */
static void hide_cause(const struct e2b_call *call)
{
    int code = call->err->code;

    if (call->is_signed && call->exchange->link.kind == LINK_FAULT && code != FAULT_NOT_FOUND &&
        code != FAULT_CONFLICT)
        error_record(call->err, code, "the sandbox cannot be reached");
}

int e2b_handle(struct exchange *exchange, struct error *err)
{
    struct e2b_call call = {exchange, err, .body.next = e2b_read_body};
    const struct e2b_route *route = find_route(exchange, call.parts);

    take_credentials(&call, route);
    if (serve(&call, route) < 0) {
        exchange->filler = NULL;
        prefer_lack_of_right(&call);
        hide_cause(&call);
        exchange->is_last |= refuse(&call, route ? route->kind : CONTROL) < 0;
    }
    exchange->token = NULL;
    json_decref(call.query);
    json_decref(call.message);
    return 0;
}
