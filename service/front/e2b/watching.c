/* Watching a directory, as a stream or by polling. */
#include <string.h>

#include "base/text.h"
#include "service/front/e2b/connect.h"
#include "service/front/e2b/handlers.h"

#define KEEPALIVE "\0\0\0\0\020{\"keepalive\":{}}"

static const struct filler keepalive = {HTTP_STATUS_OK, TYPE_CONNECT, KEEPALIVE,
                                        sizeof KEEPALIVE - 1};

struct watching {
    const char *given;
    bool is_recursive, includes_entries;
    bool allows_mounts; /* no mount is refused, so this changes nothing */
    uint64_t watcher;
    char path[PATH_MAX];
};

#define IN_WATCHING(member) offsetof(struct watching, member)

static const struct field watch_fields[] = {
    {"path", FIELD_STRING, IN_WATCHING(given), .max = PATH_MAX - 1},
    {"recursive", FIELD_BOOL, IN_WATCHING(is_recursive)},
    {"includeEntry", FIELD_BOOL, IN_WATCHING(includes_entries)},
    {"allowNetworkMounts", FIELD_BOOL, IN_WATCHING(allows_mounts)},
    {0},
};

static int begin(struct e2b_call *call, enum operation_id operation, struct watching *watching)
{
    TRY(e2b_read_message(call, watch_fields, watching));
    TRY(e2b_resolve(call, watching->given ?: "", watching->path));
    return e2b_begin(call, operation,
                     json_pack("{ss ss}", "path", watching->path, "recursive",
                               watching->is_recursive ? "true" : "false"));
}

/* The watch's own call stays open meanwhile. Returns NULL for a file that is gone again. */
static json_t *find_entry_aside(struct e2b_call *call, const struct watching *watching,
                                const char *name)
{
    struct exchange *exchange = call->exchange;
    struct link held = exchange->link;
    char path[2 * PATH_MAX];

    text_format(path, sizeof path, "%s/%s", watching->path[1] ? watching->path : "", name);
    exchange->link = (struct link)LINK_INIT;

    json_t *entry = e2b_find_entry(call, path);
    link_close(&exchange->link);
    exchange->link = held;
    exchange->note_served(exchange, true);
    return entry;
}

/* Appends E2B's events for one change. A file that appears whole has been created and written. */
static int add_events(struct e2b_call *call, json_t *events, const struct watching *watching,
                      json_t *change)
{
    const char *kind = json_get_string(change, "kind") ?: "",
               *name = json_get_string(change, "path") ?: "";
    const char *detail = json_get_string(change, "detail") ?: "";
    bool is_gone = strcmp(kind, "removed") == 0;
    bool is_new = strcmp(kind, "created") == 0 && strcmp(detail, "replaced") != 0;

    if (strcmp(kind, "overflow") == 0)
        return error_set(call->err, E2B_OUTPUT_LOST,
                         "the guest has lost events, because too many came");

    AUTO_JSON *entry =
        watching->includes_entries && !is_gone ? find_entry_aside(call, watching, name) : NULL;
    const char *types[] = {
        !is_gone                         ? NULL
        : strcmp(detail, "renamed") == 0 ? "EVENT_TYPE_RENAME"
                                         : "EVENT_TYPE_REMOVE",
        is_new ? "EVENT_TYPE_CREATE" : NULL,
        (!is_gone && !is_new) || strcmp(detail, "written") == 0 ? "EVENT_TYPE_WRITE" : NULL,
    };
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        if (types[i])
            json_array_append_new(
                events, json_pack("{ss ss sO*}", "name", name, "type", types[i], "entry", entry));
    }
    return 0;
}

static int send_events(struct e2b_call *call, const struct watching *watching)
{
    AUTO_JSON *change = e2b_parse_frame(call);
    AUTO_JSON *events = json_array();
    json_t *event;
    size_t index;

    TRY(change ? add_events(call, events, watching, change) : -1);
    json_array_foreach (events, index, event)
        TRY(e2b_send_message(call, json_pack("{sO}", "filesystem", event)));
    return 0;
}

/* The operation's first item says that it has started. */
int e2b_watch(struct e2b_call *call)
{
    struct watching watching = {0};

    TRY(begin(call, OP_WATCH, &watching));
    TRY(e2b_await(call));
    TRY(e2b_send_message(call, json_pack("{s{}}", "start")));
    e2b_keep_alive(call, &keepalive);
    for (;;) {
        TRY(e2b_await(call));
        if (call->exchange->link.kind == LINK_END)
            return e2b_end_messages(call, json_object());
        TRY(send_events(call, &watching));
    }
}

/* The front keeps nothing, so a watcher's id also has its directory if its events need entries. */
int e2b_open_watcher(struct e2b_call *call)
{
    struct watching watching = {0};

    TRY(begin(call, OP_OPEN_WATCHER, &watching));

    AUTO_JSON *opened = e2b_finish(call);
    TRY(opened ? 0 : -1);
    return e2b_respond(call, HTTP_STATUS_OK,
                       json_pack("{so}", "watcherId",
                                 json_sprintf("%lld%s", json_get_integer(opened, "watcher"),
                                              watching.includes_entries ? watching.path : "")));
}

static json_t *ask_watcher(struct e2b_call *call, enum operation_id operation,
                           struct watching *watching)
{
    const char *id = "";
    char number[24];

    if (e2b_read_message(call, FIELDS({"watcherId", FIELD_STRING, .max = 2UL * PATH_MAX}), &id) < 0)
        return NULL;
    text_format(number, sizeof number, "%.*s", (int)strcspn(id, "/"), id);
    if (!text_to_number(number, INT64_MAX, &watching->watcher)) {
        error_record(call->err, FAULT_NOT_FOUND, "there is no such watcher");
        return NULL;
    }
    text_copy(watching->path, sizeof watching->path, id + strlen(number));
    watching->includes_entries = watching->path[0] != '\0';
    return e2b_ask(call, operation, json_pack("{sI}", "watcher", (json_int_t)watching->watcher));
}

int e2b_read_watcher(struct e2b_call *call)
{
    struct watching watching = {0};
    AUTO_JSON *changes = ask_watcher(call, OP_READ_WATCHER, &watching);
    AUTO_JSON *events = json_array();
    json_t *change;
    size_t index;

    json_array_foreach (json_object_get(changes, "items"), index, change)
        TRY(add_events(call, events, &watching, change));
    return changes ? e2b_respond(call, HTTP_STATUS_OK, json_pack("{sO}", "events", events)) : -1;
}

int e2b_close_watcher(struct e2b_call *call)
{
    struct watching watching = {0};
    AUTO_JSON *closed = ask_watcher(call, OP_CLOSE_WATCHER, &watching);

    return closed ? e2b_respond(call, HTTP_STATUS_OK, json_object()) : -1;
}
