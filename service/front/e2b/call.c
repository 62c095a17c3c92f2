#include "service/front/e2b/call.h"

#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"
#include "service/front/e2b/connect.h"

/* More of a body than this is read only for a caller who has shown a valid key or token. */
#define ANONYMOUS_BODY_MAX (16 * KIB)
#define ITEMS_MAX 65536

static int fail_not_running(struct e2b_call *call)
{
    return error_set(call->err, E2B_NOT_RUNNING,
                     "The sandbox was not found: it has ended, or is paused");
}

static int begin(struct e2b_call *call, enum operation_id operation, json_t *body)
{
    bool has_body = body != NULL;
    int result = exchange_begin(call->exchange, operation, call->id, body, call->err);

    if (has_body && operations[operation].access == BY_KEY)
        call->is_authenticated |= result == 0 || call->err->code != FAULT_UNAUTHORIZED;
    return result;
}

/* Before a worker accepts a call, only the sandbox can be missing. */
int e2b_begin(struct e2b_call *call, enum operation_id operation, json_t *body)
{
    if (begin(call, operation, body) == 0)
        return 0;
    return call->is_for_guest && call->err->code == FAULT_NOT_FOUND ? fail_not_running(call) : -1;
}

bool e2b_is_running(json_t *sandbox)
{
    const char *status = json_get_string(sandbox, "status") ?: "";

    return strcmp(status, "running") == 0 || strcmp(status, "disk_full") == 0;
}

/* These faults can be about the sandbox as well as about a file or a process in it. */
int e2b_explain(struct e2b_call *call)
{
    struct link *link = &call->exchange->link;
    struct error cause = *call->err;

    if (!call->is_for_guest || (cause.code != FAULT_NOT_FOUND && cause.code != FAULT_CONFLICT &&
                                cause.code != FAULT_GUEST))
        return -1;

    bool is_known = begin(call, OP_INSPECT, json_object()) == 0 &&
                    exchange_await(call->exchange, call->err) == 0;
    AUTO_JSON *sandbox = is_known ? json_parse(link->data, link->size, call->err) : NULL;
    if (sandbox ? !e2b_is_running(sandbox)
                : call->err->code == FAULT_NOT_FOUND || call->err->code == FAULT_CONFLICT)
        return fail_not_running(call);
    *call->err = cause;
    return -1;
}

int e2b_await(struct e2b_call *call)
{
    return exchange_await(call->exchange, call->err) < 0 ? e2b_explain(call) : 0;
}

json_t *e2b_parse_frame(struct e2b_call *call)
{
    const struct link *link = &call->exchange->link;

    return link->size ? json_parse(link->data, link->size, call->err) : json_object();
}

bool e2b_send_piece(struct e2b_call *call, const void *data, size_t size)
{
    size_t done = 0;

    do {
        if (link_send(&call->exchange->link, size ? LINK_DATA : LINK_END, (const char *)data + done,
                      MIN(size - done, LINK_DATA_MAX), call->err) < 0)
            return false;
    } while ((done += LINK_DATA_MAX) < size);
    return true;
}

int e2b_send_source(struct e2b_call *call, struct source *source)
{
    const char *data = "";

    for (uint64_t total = 0;;) {
        ssize_t size = source->next(source, &data, call->err);

        TRY(size);
        if ((total += (uint64_t)size) > UPLOAD_SIZE_MAX)
            return error_set(call->err, FAULT_TOO_LARGE, "a file has at most %d GiB",
                             (int)(UPLOAD_SIZE_MAX / GIB));
        if (!e2b_send_piece(call, size ? data : "", (size_t)size) || size == 0)
            return 0;
    }
}

int e2b_count_bytes(struct e2b_call *call, size_t size)
{
    if (call->item_count > ITEMS_MAX || (call->items_size += size) > ITEMS_SIZE_MAX)
        return error_set(call->err, FAULT_TOO_LARGE, "a list has at most %d items, in %d MiB",
                         ITEMS_MAX, (int)(ITEMS_SIZE_MAX / MIB));
    return 0;
}

json_t *e2b_finish(struct e2b_call *call)
{
    const struct link *link = &call->exchange->link;
    AUTO_JSON *items = json_array();

    while (e2b_await(call) == 0) {
        if (link->kind == LINK_END) {
            json_t *result = e2b_parse_frame(call);

            json_object_set(result, "items", items);
            return result;
        }
        call->item_count++;
        if (e2b_count_bytes(call, link->size) < 0 ||
            json_array_append_new(items, e2b_parse_frame(call)) < 0)
            break;
    }
    return NULL;
}

json_t *e2b_ask(struct e2b_call *call, enum operation_id operation, json_t *body)
{
    return e2b_begin(call, operation, body) < 0 ? NULL : e2b_finish(call);
}

int e2b_tell(struct e2b_call *call, enum operation_id operation, json_t *body)
{
    AUTO_JSON *result = e2b_ask(call, operation, body);

    return result ? 0 : -1;
}

int e2b_find_signer(struct e2b_call *call, json_t *before, json_t *after, const char *digest)
{
    AUTO_JSON *signer =
        e2b_ask(call, OP_FIND_SIGNER,
                json_pack("{so so ss}", "before", before, "after", after, "digest", digest));

    TRY(signer ? 0 : -1);
    text_copy(call->found_id.text, sizeof call->found_id.text, json_get_string(signer, "id") ?: "");
    text_copy(call->found_token.text, sizeof call->found_token.text,
              json_get_string(signer, "token") ?: "");
    call->id = call->found_id.text;
    call->exchange->token = call->found_token.text;
    call->is_authenticated = true;
    return 0;
}

int e2b_authenticate(struct e2b_call *call)
{
    if (call->is_authenticated)
        return 0;
    return e2b_tell(call, call->exchange->token ? OP_INSPECT : OP_ME, json_object());
}

ssize_t e2b_read_body(struct source *body, const char **data, struct error *err)
{
    struct e2b_call *call = CONTAINER_OF(body, struct e2b_call, body);

    if (call->body_size > ANONYMOUS_BODY_MAX)
        TRY(e2b_authenticate(call));
    if (call->body_size == 0)
        TRY(exchange_invite_body(call->exchange, err));

    ssize_t size = message_read_body(&call->exchange->request, data, err);
    call->body_size += (uint64_t)MAX(size, 0);
    return size;
}

json_t *e2b_parse_query(const char *query, struct error *err)
{
    AUTO_JSON *parameters = json_object();
    AUTO_FREE char *copy = strdup(query);

    for (char *value, *rest = copy; (value = strsep(&rest, "&"));) {
        char *name = strsep(&value, "=");

        if (value && (!text_percent_decode(name) || !text_percent_decode(value) ||
                      json_object_get(parameters, name) ||
                      json_object_set_new(parameters, name, json_string(value)) < 0)) {
            error_record(err, FAULT_INVALID, "a parameter is given twice, or is not UTF-8 text");
            return NULL;
        }
    }
    return copy || fault_no_memory(err) == 0 ? json_incref(parameters) : NULL;
}

int e2b_read_message(struct e2b_call *call, const struct field *fields, void *out)
{
    return json_read_fields(call->message, fields, out, call->err);
}

int e2b_read_query(struct e2b_call *call, const struct field *fields, void *out)
{
    for (const struct field *field = fields; field->name; field++) {
        uint64_t number;

        if (field->type == FIELD_NUMBER &&
            text_to_number(json_get_string(call->query, field->name) ?: "", INT64_MAX, &number))
            json_set_number(call->query, field->name, number);
    }
    return json_read_fields(call->query, fields, out, call->err);
}

int e2b_respond(struct e2b_call *call, int status, json_t *value)
{
    return value ? exchange_respond_json(call->exchange, status, value, call->err) : -1;
}

int e2b_respond_empty(struct e2b_call *call, int status)
{
    return exchange_respond(call->exchange, status, NULL, NULL, 0, call->err);
}

static int send_envelope(struct e2b_call *call, json_t *message, uint8_t flags)
{
    AUTO(blob_free) struct blob envelope = {0};

    TRY(connect_wrap(message, flags, &envelope, call->err));
    return exchange_stream(call->exchange, TYPE_CONNECT, envelope.data, envelope.size, call->err);
}

int e2b_send_message(struct e2b_call *call, json_t *message)
{
    return message ? send_envelope(call, message, 0) : -1;
}

int e2b_end_messages(struct e2b_call *call, json_t *ending)
{
    call->exchange->is_ending = true;
    TRY(send_envelope(call, ending, CONNECT_END_OF_STREAM));
    return exchange_end_stream(call->exchange, call->err);
}

void e2b_keep_alive(struct e2b_call *call, const struct filler *filler)
{
    call->exchange->filler = filler;
    call->exchange->filler_due = deadline_in_ms(KEEP_ALIVE_MS);
    exchange_watch_client(call->exchange);
}

json_t *e2b_describe_error(const struct error *why)
{
    char text[sizeof why->message + sizeof why->hint + 4];

    text_format(text, sizeof text, why->hint[0] ? "%s (%s)" : "%s", why->message, why->hint);
    return utf8_string(text);
}

json_t *e2b_time(uint64_t ms)
{
    struct tm parts = {0};
    char text[32] = "";

    strftime(text, sizeof text, "%FT%T",
             gmtime_r(&(time_t){(time_t)(ms / 1000)}, &parts) ?: &parts);
    return json_sprintf("%s.%03uZ", text, (unsigned)(ms % 1000));
}
