/* The routes of E2B's code interpreter. The output of a cell is a line of JSON for each event. */
#include <string.h>
#include <strings.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"
#include "service/front/e2b/handlers.h"

#define TYPE_LINES "application/x-ndjson"
#define LANGUAGE "python"

static const struct filler keepalive = {HTTP_STATUS_OK, TYPE_LINES, "{\"type\":\"keepalive\"}\n"};

/* The formats that have a name of their own in a result. */
static const struct {
    const char *type, *name;
} formats[] = {
    {"text/plain", "text"},        {"text/html", "html"},
    {"text/markdown", "markdown"}, {"image/svg+xml", "svg"},
    {"image/png", "png"},          {"image/jpeg", "jpeg"},
    {"application/pdf", "pdf"},    {"text/latex", "latex"},
    {"application/json", "json"},  {"application/javascript", "javascript"},
};

struct asked {
    const char *code, *context, *language, *directory;
    json_t *variables;
};

#define IN_ASKED(member) offsetof(struct asked, member)

/* clang-format off */
#define LANGUAGE_FIELD {"language", FIELD_STRING, IN_ASKED(language), .max = 64}
/* clang-format on */

static int read_asked(struct e2b_call *call, const struct field *fields, struct asked *asked)
{
    TRY(e2b_read_message(call, fields, asked));
    if (asked->language && strcasecmp(asked->language, LANGUAGE) != 0)
        return error_set(call->err, FAULT_UNSUPPORTED,
                         "the language \"%s\" is not supported: Dayfly's cells are in Python",
                         asked->language);
    return 0;
}

static json_t *describe_context(const char *name, json_t *directory)
{
    return json_pack("{ss ss sO}", "id", name, "language", LANGUAGE, "cwd", directory);
}

static json_t *list_contexts(struct e2b_call *call)
{
    AUTO_JSON *listed = e2b_ask(call, OP_LIST_CONTEXTS, json_object());
    json_t *contexts = listed ? json_array() : NULL, *context;
    size_t index;

    json_array_foreach (json_object_get(listed, "items"), index, context)
        json_array_append_new(contexts, describe_context(json_get_string(context, "name"),
                                                         json_object_get(context, "cwd")));
    return contexts;
}

/* An operation would start a context that does not exist, but E2B's users expect a failure. */
static json_t *find_context(struct e2b_call *call, const char *name)
{
    AUTO_JSON *contexts = list_contexts(call);
    json_t *context;
    size_t index;

    json_array_foreach (contexts, index, context) {
        if (strcmp(json_get_string(context, "id"), name) == 0)
            return json_incref(context);
    }
    if (contexts)
        error_record(call->err, FAULT_NOT_FOUND, "there is no such context");
    return NULL;
}

int e2b_list_contexts(struct e2b_call *call)
{
    return e2b_respond(call, HTTP_STATUS_OK, list_contexts(call));
}

int e2b_open_context(struct e2b_call *call)
{
    struct asked asked = {0};
    char directory[PATH_MAX];

    TRY(read_asked(
        call,
        FIELDS(LANGUAGE_FIELD, {"cwd", FIELD_STRING, IN_ASKED(directory), .max = PATH_MAX - 1}),
        &asked));
    TRY(asked.directory ? e2b_resolve(call, asked.directory, directory) : 0);

    AUTO_JSON *opened = e2b_ask(call, OP_OPEN_SESSION,
                                json_pack("{ss*}", "cwd", asked.directory ? directory : NULL));
    TRY(opened ? 0 : -1);
    return e2b_respond(call, HTTP_STATUS_OK,
                       find_context(call, json_get_string(opened, "id") ?: ""));
}

static int remove_context(struct e2b_call *call)
{
    return e2b_tell(call, OP_REMOVE_CONTEXT, json_pack("{ss}", "name", call->parts[0]));
}

int e2b_remove_context(struct e2b_call *call)
{
    TRY(remove_context(call));
    return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
}

static int reopen_context(struct e2b_call *call, const char *directory)
{
    return e2b_tell(call, OP_OPEN_SESSION,
                    json_pack("{ss ss*}", "id", call->parts[0], "cwd", directory));
}

/* If the context's directory is gone, it starts again in the sandbox's. */
int e2b_restart_context(struct e2b_call *call)
{
    AUTO_JSON *context = find_context(call, call->parts[0]);
    const char *directory = json_get_string(context, "cwd") ?: "";

    TRY(context ? remove_context(call) : -1);
    if (reopen_context(call, directory[0] ? directory : NULL) < 0)
        TRY(call->err->code == FAULT_NOT_FOUND ? reopen_context(call, NULL) : -1);
    return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
}

/* The line is in ASCII, because some clients also split lines at U+2028. */
static int send_line(struct e2b_call *call, const char *type, json_t *event)
{
    AUTO_JSON *owned = event;

    json_object_set_new(owned, "type", json_string(type));

    AUTO_FREE char *text = json_dumps(owned, JSON_COMPACT | JSON_ENSURE_ASCII);
    if (!text)
        return fault_no_memory(call->err);

    size_t length = strlen(text);
    text[length] = '\n';
    return exchange_stream(call->exchange, TYPE_LINES, text, length + 1, call->err);
}

/* The start of a character that the last frame of a stream has left incomplete. */
struct unfinished {
    char bytes[4];
    size_t size;
};

static int send_output(struct e2b_call *call, const char *type, struct unfinished *unfinished)
{
    const struct link *link = &call->exchange->link;
    size_t size = unfinished->size + link->size;
    AUTO_FREE char *text = malloc(size + 1);

    if (!text)
        return fault_no_memory(call->err);
    memcpy(mempcpy(text, unfinished->bytes, unfinished->size), link->data, link->size);
    unfinished->size = utf8_unfinished(text, size);
    size -= unfinished->size;
    memcpy(unfinished->bytes, text + size, unfinished->size);
    return send_line(call, type,
                     json_pack("{so sI}", "text", utf8_from_bytes(text, size, &(bool){false}),
                               "timestamp", (json_int_t)clock_ns(CLOCK_REALTIME)));
}

/* As on E2B, the text of a string has no quotes around it. */
static void unquote_text(json_t *result)
{
    json_t *value = json_object_get(result, "text");
    const char *text = json_string_value(value);
    size_t length = json_string_length(value);

    if (length >= 2 && (text[0] == '\'' || text[0] == '"') && text[length - 1] == text[0])
        json_object_set_new(result, "text", json_stringn(text + 1, length - 2));
}

static int send_result(struct e2b_call *call)
{
    AUTO_JSON *item = e2b_parse_frame(call);
    json_t *data = json_object_get(item, "data");

    TRY(item ? 0 : -1);

    json_t *result = json_pack("{sb}", "is_main_result", json_get_bool(item, "is_value"));
    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        json_object_set(result, formats[i].name, json_object_get(data, formats[i].type));
        json_object_del(data, formats[i].type);
    }
    unquote_text(result);

    const char *json = json_get_string(result, "json");
    if (json && json_measure(json, strlen(json)).values <= JSON_VALUES_MAX)
        json_object_set_new(result, "json", json_parse_value(json, strlen(json), call->err));
    if (json_object_size(data) > 0)
        json_object_set(result, "extra", data);
    return send_line(call, "result", result);
}

static int send_end(struct e2b_call *call)
{
    AUTO_JSON *end = e2b_parse_frame(call);
    json_t *exception = json_object_get(end, "exception");

    TRY(end ? 0 : -1);
    TRY(json_is_object(exception) ? send_line(call, "error", json_incref(exception)) : 0);
    TRY(send_line(call, "number_of_executions",
                  json_pack("{sI}", "execution_count", json_get_integer(end, "execution_count"))));
    TRY(send_line(call, "end_of_execution", json_object()));
    return exchange_end_stream(call->exchange, call->err);
}

/* The status has been sent, so a failure becomes the cell's error. The SDKs learn that a sandbox
 * has ended only from a cut connection. */
static int send_failure(struct e2b_call *call)
{
    if (call->err->code == E2B_NOT_RUNNING || call->err->code == ECANCELED)
        return -1;
    TRY(send_line(call, "error",
                  json_pack("{ss so ss}", "name", "SandboxError", "value",
                            e2b_describe_error(call->err), "traceback", "")));
    TRY(send_line(call, "end_of_execution", json_object()));
    return exchange_end_stream(call->exchange, call->err);
}

/* The npm package starts a cell's timeout at the response's head, so the head is sent before any
 * output. The contexts are listed first, so that a sandbox without a code interpreter fails with an
 * HTTP error. If the client hangs up, as it does at its timeout, the cell is interrupted. */
int e2b_run_code(struct e2b_call *call)
{
    const struct link *link = &call->exchange->link;
    struct unfinished streams[2] = {0};
    struct asked asked = {0};

    TRY(read_asked(call,
                   FIELDS({"code", FIELD_STRING, IN_ASKED(code), true, 0, LINK_JSON_MAX},
                          {"context_id", FIELD_STRING, IN_ASKED(context), .max = KIB},
                          LANGUAGE_FIELD, {"env_vars", FIELD_OBJECT, IN_ASKED(variables)}),
                   &asked));

    AUTO_JSON *context = asked.context ? find_context(call, asked.context) : list_contexts(call);
    TRY(context ? 0 : -1);
    TRY(e2b_begin(call, OP_RUN_CODE,
                  json_pack("{ss ss* sO*}", "code", asked.code, "context", asked.context, "env",
                            asked.variables)));
    TRY(exchange_stream(call->exchange, TYPE_LINES, NULL, 0, call->err));
    e2b_keep_alive(call, &keepalive);
    for (;;) {
        if (e2b_await(call) < 0)
            return send_failure(call);
        if (link->kind == LINK_END)
            return send_end(call);
        TRY(link->kind == LINK_ITEM     ? send_result(call)
            : link->kind == LINK_STDERR ? send_output(call, "stderr", &streams[1])
                                        : send_output(call, "stdout", &streams[0]));
    }
}
