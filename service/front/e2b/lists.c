/* The lists of sandboxes and snapshots, with their filters and their pages. */
#include <ctype.h>
#include <string.h>
#include <time.h>

#include "base/text.h"
#include "service/front/e2b/handlers.h"
#include "store/registry.h"

#define PAGE_MAX 100

enum order {
    NEWEST_FIRST,
    OLDEST_FIRST,
};

struct filter {
    const char *metadata, *state, *started_after, *template, *sandbox, *name;
    const char *after; /* the cursor of the last item of the previous page */
    uint64_t limit, started_ms;
    unsigned order;
};

#define IN_FILTER(member) offsetof(struct filter, member)

/* clang-format off */
#define TEXT_FIELD(name, member) {name, FIELD_STRING, IN_FILTER(member), .max = HEAD_SIZE_MAX}
#define PAGE_FIELDS \
    TEXT_FIELD("nextToken", after), {"limit", FIELD_NUMBER, IN_FILTER(limit), false, 1, INT32_MAX}
/* clang-format on */

static int by_text(const void *one, const void *other)
{
    return strcmp(*(const char *const *)one, *(const char *const *)other);
}

/* `items` has each item under its cursor, and cursors sort from the oldest to the newest. */
static int respond_with_page(struct e2b_call *call, json_t *items, const struct filter *filter)
{
    size_t count = 0, total = json_object_size(items);
    AUTO_FREE const char **cursors = calloc(total + 1, sizeof *cursors);
    bool ascends = filter->order == OLDEST_FIRST;
    char header[2 * PART_MAX] = "";
    const char *cursor;
    json_t *item;

    if (!cursors)
        return fault_no_memory(call->err);
    json_object_foreach (items, cursor, item) {
        if (!filter->after || !filter->after[0] ||
            (ascends ? strcmp(cursor, filter->after) > 0 : strcmp(cursor, filter->after) < 0))
            cursors[count++] = cursor;
    }
    qsort(cursors, count, sizeof *cursors, by_text);

    json_t *page = json_array();
    for (size_t i = 0; i < MIN(count, filter->limit); i++) {
        cursor = cursors[ascends ? i : count - 1 - i];
        json_array_append(page, json_object_get(items, cursor));
    }
    if (count > filter->limit)
        text_format(header, sizeof header, "X-Next-Token: %s\r\n", cursor);
    call->exchange->headers = header;

    int result = e2b_respond(call, HTTP_STATUS_OK, page);
    call->exchange->headers = NULL;
    return result;
}

/* Reads a time as RFC 3339 writes it, and rounds it up to a millisecond. */
static int read_time(const char *text, uint64_t *ms, struct error *err)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    int64_t fraction_us = 0;

    if (rest && *rest == '.') {
        for (int64_t unit = 100000; isdigit((unsigned char)*++rest); unit /= 10)
            fraction_us += (*rest - '0') * unit;
    }
    if (!rest || !(rest = strptime(rest, "%z", &parts)) || *rest)
        return error_set(err, FAULT_INVALID,
                         "\"startedAfter\" must be a time such as 2030-01-31T12:00:00Z");

    int64_t offset = parts.tm_gmtoff;
    *ms = (uint64_t)MAX((timegm(&parts) - offset) * 1000 + howmany(fraction_us, 1000), 0);
    return 0;
}

/* The SDKs encode each key and value once more than a query needs. */
static json_t *read_metadata(const char *text, struct error *err)
{
    AUTO_JSON *once = e2b_parse_query(text, err);
    AUTO_JSON *twice = json_object();
    const char *key;
    json_t *value;

    json_object_foreach (once, key, value) {
        AUTO_JSON *pair = json_sprintf("%s=%s", key, json_string_value(value));

        if (json_object_update_new(twice, e2b_parse_query(json_string_value(pair) ?: "", err)) < 0)
            return NULL;
    }
    return once ? json_incref(twice) : NULL;
}

static int check_states(const char *states, struct error *err)
{
    static const char *const known[] = {"running", "paused", "running,paused", "paused,running"};

    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        if (!states || strcmp(states, known[i]) == 0)
            return 0;
    }
    return error_set(err, FAULT_INVALID, "\"state\" must be running, paused or both");
}

static bool is_wanted(const struct filter *filter, json_t *sandbox)
{
    const char *template = json_get_string(sandbox, "template") ?: "";

    return (!filter->state ||
            strstr(filter->state, e2b_is_running(sandbox) ? "running" : "paused")) &&
           (!filter->template || strcmp(filter->template, e2b_show_template(template)) == 0 ||
            strcmp(filter->template, template) == 0) &&
           (uint64_t)json_get_integer(sandbox, "created_ms") >= filter->started_ms;
}

/* A cursor has only the start of the id, since a whole one is a credential. */
static int list_sandboxes(struct e2b_call *call, struct filter filter)
{
    AUTO_JSON *metadata = read_metadata(filter.metadata ?: "", call->err);
    AUTO_JSON *items = json_object();
    json_t *sandbox;
    size_t index;

    TRY(metadata ? check_states(filter.state, call->err) : -1);
    TRY(filter.started_after ? read_time(filter.started_after, &filter.started_ms, call->err) : 0);

    AUTO_JSON *listed = e2b_ask(call, OP_LIST, json_pack("{sO}", "metadata", metadata));
    json_array_foreach (json_object_get(listed, "items"), index, sandbox) {
        char cursor[64];

        text_format(cursor, sizeof cursor, "%016lld.%.*s", json_get_integer(sandbox, "created_ms"),
                    SHORT_ID_LENGTH, json_get_string(sandbox, "id") ?: "");
        if (is_wanted(&filter, sandbox))
            json_object_set_new(items, cursor, e2b_describe_sandbox(sandbox));
    }
    return listed ? respond_with_page(call, items, &filter) : -1;
}

int e2b_list_sandboxes(struct e2b_call *call)
{
    struct filter filter = {.limit = PAGE_MAX};

    TRY(e2b_read_query(call,
                       FIELDS(TEXT_FIELD("metadata", metadata), TEXT_FIELD("state", state),
                              TEXT_FIELD("startedAfter", started_after),
                              TEXT_FIELD("template", template), PAGE_FIELDS,
                              {"order", FIELD_CHOICE, IN_FILTER(order),
                               .choices = (const char *const[]){"desc", "asc", NULL}}),
                       &filter));
    return list_sandboxes(call, filter);
}

int e2b_list_running(struct e2b_call *call)
{
    struct filter filter = {.state = "running", .limit = INT32_MAX};

    TRY(e2b_read_query(call, FIELDS(TEXT_FIELD("metadata", metadata)), &filter));
    return list_sandboxes(call, filter);
}

int e2b_list_snapshots(struct e2b_call *call)
{
    struct filter filter = {.limit = PAGE_MAX};
    AUTO_JSON *items = json_object();
    struct e2b_name wanted;
    json_t *snapshot;
    size_t index;

    TRY(e2b_read_query(
        call, FIELDS(TEXT_FIELD("sandboxID", sandbox), TEXT_FIELD("name", name), PAGE_FIELDS),
        &filter));
    TRY(e2b_read_name(&wanted, filter.name ?: "", call->err));

    AUTO_JSON *listed =
        e2b_ask(call, OP_LIST_SNAPSHOTS, json_pack("{ss*}", "sandbox_id", filter.sandbox));
    json_array_foreach (json_object_get(listed, "snapshots"), index, snapshot) {
        const char *name = json_get_string(snapshot, "id") ?: "";
        char cursor[PART_MAX];

        text_format(cursor, sizeof cursor, "%s.%s", json_get_string(snapshot, "created_at") ?: "",
                    name);
        if (!filter.name || strcmp(name, wanted.text) == 0)
            json_object_set_new(items, cursor, e2b_describe_snapshot(snapshot));
    }
    return listed ? respond_with_page(call, items, &filter) : -1;
}
