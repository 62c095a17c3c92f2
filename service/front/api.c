/* The routes of openapi.yaml. Each is an operation of the broker, and a way to reply. */
#include <ctype.h>
#include <string.h>

#include "base/text.h"
#include "service/front/assets.h"
#include "service/front/handlers.h"
#include "service/front/keep_alive.h"
#include "service/front/replies.h"

#define SANDBOX "/v1/sandboxes/*"
#define PART_MAX 256

enum input {
    IN_NOTHING,
    IN_QUERY,
    IN_JSON,
    IN_FILE, /* and the query */
};

/* The '*' of a path is a sandbox's id under SANDBOX, and otherwise the field "name". */
static const struct route {
    const char *method, *path, *operation;
    enum input input;
    reply_fn *reply;
    const char *detail;
} routes[] = {
    {"GET", "/healthz", "health", IN_NOTHING, reply_result},
    {"GET", "/metrics", "metrics", IN_NOTHING, reply_bytes, "text/plain; version=0.0.4"},
    {"GET", "/openapi.yaml"},
    {"GET", "/v1/me", "me", IN_NOTHING, reply_result},
    {"GET", "/v1/doctor", "doctor", IN_NOTHING, reply_result},
    {"POST", "/v1/run", "run", IN_JSON, reply_output},
    {"POST", "/v1/sandboxes", "create", IN_JSON, reply_created},
    {"GET", "/v1/sandboxes", "list", IN_NOTHING, reply_list, "items"},
    {"GET", "/v1/ended", "list_ended", IN_NOTHING, reply_list, "items"},
    {"GET", SANDBOX "/record", "record", IN_NOTHING, reply_result},
    {"GET", SANDBOX, "inspect", IN_NOTHING, reply_result},
    {"DELETE", SANDBOX, "kill", IN_NOTHING, reply_result},
    {"GET", SANDBOX "/lifecycle", "inspect", IN_NOTHING, reply_result},
    {"PATCH", SANDBOX "/lifecycle", "set_lifecycle", IN_JSON, reply_result},
    {"POST", SANDBOX "/pause", "pause", IN_NOTHING, reply_result},
    {"POST", SANDBOX "/resume", "resume", IN_NOTHING, reply_result},
    {"POST", SANDBOX "/hibernate", "hibernate", IN_NOTHING, reply_result},
    {"POST", SANDBOX "/wake", "wake", IN_JSON, reply_result},
    {"POST", SANDBOX "/fork", "fork", IN_JSON, reply_created},
    {"POST", SANDBOX "/fork-tree", "fork_tree", IN_JSON, reply_created},
    {"POST", SANDBOX "/exec", "exec", IN_JSON, reply_output},
    {"POST", SANDBOX "/exec/stream", "exec", IN_JSON, reply_events},
    {"GET", SANDBOX "/logs", "logs", IN_QUERY, reply_bytes, TYPE_TEXT},
    {"GET", SANDBOX "/fs", "read_file", IN_QUERY, reply_bytes, "application/octet-stream"},
    {"PUT", SANDBOX "/fs", "write_file", IN_FILE, reply_result},
    {"DELETE", SANDBOX "/fs", "remove_file", IN_QUERY, reply_result},
    {"GET", SANDBOX "/fs/stat", "stat", IN_QUERY, reply_result},
    {"GET", SANDBOX "/fs/dir", "list_directory", IN_QUERY, reply_list, "entries"},
    {"GET", SANDBOX "/egress", "get_egress", IN_NOTHING, reply_result},
    {"PATCH", SANDBOX "/egress", "set_egress", IN_JSON, reply_result},
    {"GET", SANDBOX "/egress/log", "egress_log", IN_NOTHING, reply_list, "events"},
    {"GET", SANDBOX "/egress/log/stream", "follow_egress_log", IN_NOTHING, reply_events},
    {"POST", SANDBOX "/previews", "sign_preview", IN_JSON, reply_result},
    {"POST", SANDBOX "/previews/revoke", "revoke_previews", IN_JSON, reply_result},
    {"GET", SANDBOX "/browser", "browser", IN_NOTHING, reply_browser},
    {"POST", SANDBOX "/snapshots", "create_snapshot", IN_JSON, reply_created},
    {"GET", "/v1/snapshots", "list_snapshots", IN_QUERY, reply_result},
    {"GET", "/v1/snapshots/*", "get_snapshot", IN_NOTHING, reply_result},
    {"DELETE", "/v1/snapshots/*", "remove_snapshot", IN_NOTHING, reply_result},
    {"GET", "/v1/templates", "list_templates", IN_NOTHING, reply_list, "items"},
    {"PUT", "/v1/templates/*", "build_template", IN_JSON, reply_events},
    {"DELETE", "/v1/templates/*", "remove_template", IN_NOTHING, reply_result},
};

/* What PandaStack's clients can also ask for, with all that lies below each path. */
static const struct {
    const char *path, *feature;
} left_out[] = {
    {"/v1/apps", "apps"},
    {"/v1/preview-repos", "apps"},
    {"/v1/repos", "apps"},
    {"/v1/functions", "functions"},
    {"/v1/schedules", "schedules"},
    {"/v1/databases", "databases"},
    {"/v1/volumes", "volumes"},
    {"/v1/me/tokens", "route for keys; the operator runs \"dayfly key\""},
    {"/v1/templates/build", "builds from a Dockerfile; PUT /v1/templates/NAME takes a recipe"},
    {"/v1/templates/builds", "builds from a Dockerfile; PUT /v1/templates/NAME takes a recipe"},
    {SANDBOX "/repl", "REPL; use exec"},
    {SANDBOX "/promote", "promotion, since a fork does not need its parent"},
    {SANDBOX "/ports", "list of ports; every port has a preview URL"},
};

/* Returns the character of `path` that follows the pattern, or -1. */
static int match(const char *pattern, const char *path, char part[PART_MAX])
{
    for (; *pattern; pattern++) {
        size_t length = *pattern == '*' ? strcspn(path, "/") : *pattern == *path;

        if (length == 0)
            return -1;
        if (*pattern == '*')
            text_format(part, PART_MAX, "%.*s", (int)length, path);
        path += length;
    }
    return (unsigned char)*path;
}

static int refuse_path(const struct exchange *exchange, struct error *err)
{
    char part[PART_MAX];

    for (size_t i = 0; i < ARRAY_LEN(left_out); i++) {
        int next = match(left_out[i].path, exchange->path, part);

        if (next == '\0' || next == '/')
            return error_set(err, FAULT_UNSUPPORTED, "this is not supported: Dayfly has no %s",
                             left_out[i].feature);
    }
    return error_set(err, FAULT_NOT_FOUND, "there is no such route");
}

static const struct route *find_route(struct exchange *exchange, char part[PART_MAX],
                                      struct error *err)
{
    static _Thread_local char allowed[64];

    allowed[0] = '\0';
    for (const struct route *route = routes; route < routes + ARRAY_LEN(routes); route++) {
        bool fits = match(route->path, exchange->path, part) == '\0';

        if (fits && strcmp(route->method, exchange->method) == 0)
            return route;
        if (fits)
            text_append(allowed, sizeof allowed, "%s%s",
                        allowed[0] ? ", " : "Allow: ", route->method);
    }
    refuse_path(exchange, err);
    if (allowed[0] && err->code == FAULT_NOT_FOUND) {
        text_append(allowed, sizeof allowed, "\r\n");
        exchange->headers = allowed;
        error_record(err, FAULT_METHOD, "this route does not take %s", exchange->method);
    }
    return NULL;
}

/* Changes `text`. NULL if the result is not text. */
static json_t *decode(char *text)
{
    char *out = text;

    for (const char *in = text; *in; in++) {
        if (in[0] == '%' && isxdigit((unsigned char)in[1]) && isxdigit((unsigned char)in[2])) {
            *out++ = (char)strtoul((char[]){in[1], in[2], '\0'}, NULL, 16);
            in += 2;
        } else {
            *out++ = (char)(*in == '+' ? ' ' : *in);
        }
    }
    return memchr(text, '\0', (size_t)(out - text)) ? NULL
                                                    : json_stringn(text, (size_t)(out - text));
}

static int add_parameter(json_t *body, const char *name, char *value, struct error *err)
{
    if (json_object_get(body, name) || json_object_set_new(body, name, decode(value)) < 0)
        return error_set(err, FAULT_INVALID, "a parameter is given twice, or is not UTF-8 text");
    return 0;
}

static int add_query(json_t *body, const char *query, struct error *err)
{
    char copy[HEAD_SIZE_MAX];

    text_copy(copy, sizeof copy, query);
    for (char *value, *rest = copy; (value = strsep(&rest, "&"));) {
        const char *name = strsep(&value, "=");

        if (value)
            TRY(add_parameter(body, name, value, err));
    }
    return 0;
}

/* Root then parses only JSON that this process has written. */
static json_t *read_json(struct exchange *exchange, struct error *err)
{
    AUTO(blob_free) struct blob text = {0};

    if (message_read_all(&exchange->request, LINK_JSON_MAX, &text, err) < 0)
        return NULL;
    if (json_measure((const char *)text.data, text.size).values > JSON_VALUES_MAX) {
        error_record(err, FAULT_TOO_LARGE, "a body has at most %d values", JSON_VALUES_MAX);
        return NULL;
    }

    json_t *body = text.size == 0 ? json_object() : json_parse(text.data, text.size, err);
    if (!body)
        err->code = FAULT_INVALID;
    return body;
}

static int send_body(struct exchange *exchange, const struct route *route, char *part,
                     struct error *err)
{
    TRY(exchange_invite_body(exchange, err));

    AUTO_JSON *body = route->input == IN_FILE ? json_object() : read_json(exchange, err);
    if (!body)
        return -1;
    if (route->input != IN_JSON && json_object_size(body) > 0)
        return error_set(err, FAULT_INVALID, "this route takes no fields");
    if (route->input == IN_QUERY || route->input == IN_FILE)
        TRY(add_query(body, exchange->query, err));
    if (strchr(route->path, '*') && !text_after(route->path, SANDBOX))
        TRY(add_parameter(body, "name", part, err));
    return link_send_json(&exchange->link, LINK_BODY, json_incref(body), err);
}

static int check_file_size(uint64_t size, struct error *err)
{
    if (size > UPLOAD_SIZE_MAX)
        return error_set(err, FAULT_TOO_LARGE, "a file has at most %d GiB",
                         (int)(UPLOAD_SIZE_MAX / GIB));
    return 0;
}

/* A worker that stops listening has sent its reason, which the reply finds. */
static int send_file(struct exchange *exchange, struct error *err)
{
    const char *data;

    for (uint64_t total = 0;;) {
        ssize_t size = message_read_body(&exchange->request, &data, err);

        TRY(size);
        total += (uint64_t)size;
        TRY(check_file_size(total, err));
        if (link_send(&exchange->link, size ? LINK_DATA : LINK_END, data, (size_t)size, err) < 0 ||
            size == 0)
            return 0;
    }
}

/* Finding a sandbox's node can be slow too. But a client stops sending once it is answered. */
static int start_call(struct exchange *exchange, const struct route *route, char *part,
                      struct error *err)
{
    bool holds_body_back = route->input == IN_FILE || message_header(&exchange->request, "Expect");

    if (!holds_body_back)
        keep_alive_start(exchange, route->reply);
    TRY(exchange_call(exchange, route->operation, text_after(route->path, SANDBOX) ? part : "",
                      err));
    TRY(send_body(exchange, route, part, err));
    if (route->input == IN_FILE)
        TRY(send_file(exchange, err));
    if (holds_body_back)
        keep_alive_start(exchange, route->reply);
    return 0;
}

int api_handle(struct exchange *exchange, struct error *err)
{
    char part[PART_MAX] = "";
    const struct route *route = find_route(exchange, part, err);

    if (!route)
        return -1;
    if (!route->operation)
        return exchange_respond(exchange, HTTP_STATUS_OK, TYPE_TEXT, asset_openapi,
                                strlen(asset_openapi), err);
    if (route->input == IN_FILE && exchange->request.parser.flags & F_CONTENTLENGTH)
        TRY(check_file_size(exchange->request.parser.content_length, err));
    if (start_call(exchange, route, part, err) < 0)
        return route->reply == reply_output ? reply_unstarted(exchange, err) : -1;
    return route->reply(exchange, route->detail, err);
}
