/* The routes of openapi.yaml. This file turns a request into a call of the broker. */
#include <string.h>

#include "base/text.h"
#include "base/utf8.h"
#include "service/front/assets.h"
#include "service/front/handlers.h"
#include "service/front/keep_alive.h"
#include "service/front/paths.h"
#include "service/front/replies.h"

/* The one route that the front serves by itself. */
static const struct operation description = {.routes = {{"GET", "/openapi.yaml"}}};

/* The operation and the route that a request has matched, and the text of each '*' in it. */
struct match {
    const struct operation *operation;
    const struct route *route;
    char parts[2][PART_MAX];
};

/* Routes of PandaStack's API that Dayfly does not support. Each entry also covers the paths below
 * it. */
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
    {"/v1/templates/build", "build under this route; use POST /v1/templates/NAME/build"},
    {"/v1/templates/builds", "build under this route; use POST /v1/templates/NAME/build"},
};

static int refuse_path(const struct exchange *exchange, struct error *err)
{
    char parts[2][PART_MAX];

    for (size_t i = 0; i < ARRAY_LEN(left_out); i++) {
        int next = path_match(left_out[i].path, exchange->path, parts);

        if (next == '\0' || next == '/')
            return error_set(err, FAULT_UNSUPPORTED, "this is not supported: Dayfly has no %s",
                             left_out[i].feature);
    }
    return error_set(err, FAULT_NOT_FOUND, "there is no such route");
}

static int find_route(struct exchange *exchange, struct match *match, struct error *err)
{
    static _Thread_local char allowed[64];

    allowed[0] = '\0';
    for (size_t i = 0; i < (OPERATION_COUNT + 1UL) * ROUTES_MAX; i++) {
        match->operation =
            i / ROUTES_MAX < OPERATION_COUNT ? &operations[i / ROUTES_MAX] : &description;
        match->route = &match->operation->routes[i % ROUTES_MAX];
        if (!match->route->path ||
            path_match(match->route->path, exchange->path, match->parts) != '\0')
            continue;
        if (strcmp(match->route->method, exchange->method) == 0)
            return 0;
        text_append(allowed, sizeof allowed, "%s%s",
                    allowed[0] ? ", " : "Allow: ", match->route->method);
    }
    refuse_path(exchange, err);
    if (allowed[0] && err->code == FAULT_NOT_FOUND) {
        text_append(allowed, sizeof allowed, "\r\n");
        exchange->headers = allowed;
        error_record(err, FAULT_METHOD, "this route does not take %s", exchange->method);
    }
    return -1;
}

static const struct field *find_field(const struct field *fields, const char *name)
{
    for (const struct field *field = fields; field && field->name; field++) {
        const struct field *inner =
            field->type == FIELD_TABLE ? find_field(field->fields, name) : NULL;

        if (inner || strcmp(field->name, name) == 0)
            return inner ?: field;
    }
    return NULL;
}

/* A parameter is text, unless its field has another type, and then it is JSON. A path may be any
 * bytes, whether they are escaped already or not. */
static json_t *read_value(const struct operation *operation, const char *name, char *text)
{
    const struct field *field = find_field(operation->fields, name);

    if (!text_percent_decode(text))
        return NULL;
    if (field && (field->offset == IN_REQUEST(path) || field->offset == IN_REQUEST(second_path))) {
        utf8_unescape(text);
        return utf8_escape(text);
    }
    if (field && field->type != FIELD_STRING && field->type != FIELD_CHOICE)
        return json_parse_value(text, strlen(text), &(struct error){0}) ?: json_string(text);
    return json_string(text);
}

static int add_parameter(json_t *body, const struct operation *operation, const char *name,
                         char *value, struct error *err)
{
    if (json_object_get(body, name) ||
        json_object_set_new(body, name, read_value(operation, name, value)) < 0)
        return error_set(err, FAULT_INVALID, "a parameter is given twice, or is not UTF-8 text");
    return 0;
}

static int add_query(json_t *body, const struct operation *operation, const char *query,
                     struct error *err)
{
    char copy[HEAD_SIZE_MAX];

    text_copy(copy, sizeof copy, query);
    for (char *value, *rest = copy; (value = strsep(&rest, "&"));) {
        const char *name = strsep(&value, "=");

        if (value)
            TRY(add_parameter(body, operation, name, value, err));
    }
    return 0;
}

/* The front parses the body and serializes it again, so the root worker parses only JSON that this
 * process has written. */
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

static int add_path_field(json_t *body, struct match *match, struct error *err)
{
    const char *path = match->route->path, *rest = text_after(path, SANDBOX_PATH);

    if (!strchr(rest ?: path, '*'))
        return 0;
    return add_parameter(body, match->operation, text_after(path, PROCESS_PATH) ? "pid" : "name",
                         match->parts[rest != NULL], err);
}

static int send_body(struct exchange *exchange, struct match *match, struct error *err)
{
    TRY(exchange_invite_body(exchange, err));

    AUTO_JSON *body =
        match->operation->input == INPUT_FILE ? json_object() : read_json(exchange, err);
    if (!body)
        return -1;
    if (match->operation->input != INPUT_JSON && json_object_size(body) > 0)
        return error_set(err, FAULT_INVALID, "this route takes no fields");
    if (match->operation->input == INPUT_QUERY || match->operation->input == INPUT_FILE)
        TRY(add_query(body, match->operation, exchange->query, err));
    TRY(add_path_field(body, match, err));
    return link_send_json(&exchange->link, LINK_BODY, json_incref(body), err);
}

static int check_file_size(uint64_t size, struct error *err)
{
    if (size > UPLOAD_SIZE_MAX)
        return error_set(err, FAULT_TOO_LARGE, "a file has at most %d GiB",
                         (int)(UPLOAD_SIZE_MAX / GIB));
    return 0;
}

/* A failure to send is ignored. A worker that stops reading has sent its reason, which the reply
 * then reads. */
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

/* Keep-alive filler starts before the call, because finding a sandbox's node can be slow too. But a
 * client stops sending once a response begins, so if its body is held back, the filler starts only
 * after the body. */
static int start_call(struct exchange *exchange, struct match *match, struct error *err)
{
    bool holds_body_back =
        match->operation->input == INPUT_FILE || message_header(&exchange->request, "Expect");

    if (!holds_body_back)
        keep_alive_start(exchange, match->route->reply);
    TRY(exchange_call(exchange, match->operation->id,
                      text_after(match->route->path, SANDBOX_PATH) ? match->parts[0] : "", err));
    TRY(send_body(exchange, match, err));
    if (match->operation->is_interactive)
        exchange->request.silence_ms = TYPING_SILENCE_MS;
    if (match->operation->input == INPUT_FILE)
        TRY(send_file(exchange, err));
    if (match->operation->ends_with_caller)
        exchange_watch_client(exchange);
    if (holds_body_back)
        keep_alive_start(exchange, match->route->reply);
    return 0;
}

/* PandaStack's clients follow a log by a parameter, and not by a route of its own. */
static void notice_follow(const struct exchange *exchange, struct match *match)
{
    AUTO_JSON *query = json_object();

    add_query(query, match->operation, exchange->query, &(struct error){0});

    const char *follow = json_get_string(query, "follow") ?: "";
    if (strcmp(follow, "true") == 0 || strcmp(follow, "1") == 0) {
        match->operation = &operations[OP_FOLLOW_LOGS];
        match->route = match->operation->routes;
    }
}

int api_handle(struct exchange *exchange, struct error *err)
{
    struct match match = {0};

    TRY(find_route(exchange, &match, err));
    if (match.operation == &description)
        return exchange_respond(exchange, HTTP_STATUS_OK, TYPE_TEXT, asset_openapi,
                                strlen(asset_openapi), err);
    if (match.operation->id == OP_LOGS)
        notice_follow(exchange, &match);
    if (match.operation->input == INPUT_FILE && exchange->request.parser.flags & F_CONTENTLENGTH)
        TRY(check_file_size(exchange->request.parser.content_length, err));
    if (start_call(exchange, &match, err) < 0)
        return match.route->reply == REPLY_OUTPUT
                   ? reply_unstarted(exchange, match.route->detail, err)
                   : -1;
    return reply_send(exchange, match.route, err);
}
