/* The names of templates and snapshots. E2B has one kind of name for both, with a tag after a
 * colon. Dayfly has no tags, but it marks a snapshot's name with one. */
#include <string.h>

#include "base/text.h"
#include "service/front/e2b/handlers.h"

#define SNAPSHOT_TAG "snapshot"

/* The names that the SDKs use by default, and the shipped templates that they stand for. */
static const struct {
    const char *theirs, *ours;
} defaults[] = {
    {"base", "agent"},
    {"code-interpreter-v1", "code-interpreter"},
};

int e2b_read_name(struct e2b_name *name, const char *given, struct error *err)
{
    const char *tag = strchr(given, ':');

    *name = (struct e2b_name){.is_snapshot = tag && strcmp(tag + 1, SNAPSHOT_TAG) == 0};
    if (tag && !name->is_snapshot && strcmp(tag + 1, "default") != 0)
        return error_set(err, FAULT_UNSUPPORTED,
                         "\"%.100s\" is not supported: Dayfly has no tags for templates", given);
    text_format(name->text, sizeof name->text, "%.*s", (int)strcspn(given, ":"), given);
    for (size_t i = 0; i < ARRAY_LEN(defaults) && !name->is_snapshot; i++) {
        if (strcmp(name->text, defaults[i].theirs) == 0)
            name->is_default = text_copy(name->text, sizeof name->text, defaults[i].ours);
    }
    return 0;
}

const char *e2b_show_template(const char *name)
{
    for (size_t i = 0; i < ARRAY_LEN(defaults); i++) {
        if (strcmp(name, defaults[i].ours) == 0)
            return defaults[i].theirs;
    }
    return name;
}

json_t *e2b_describe_snapshot(json_t *snapshot)
{
    const char *name = json_get_string(snapshot, "id") ?: "";

    return json_pack("{so s[s]}", "snapshotID", json_sprintf("%s:" SNAPSHOT_TAG, name), "names",
                     name);
}

int e2b_create_snapshot(struct e2b_call *call)
{
    struct snapshot_request {
        const char *name;
        uint64_t memory;
    } asked = {0};

    TRY(e2b_read_message(
        call,
        FIELDS({"name", FIELD_STRING, offsetof(struct snapshot_request, name), .max = KIB},
               SWITCH_FIELD("memory", offsetof(struct snapshot_request, memory))),
        &asked));
    if (asked.memory == SWITCH_OFF)
        return error_set(call->err, FAULT_UNSUPPORTED,
                         "this is not supported: Dayfly has no snapshot without its memory");

    AUTO_JSON *snapshot = e2b_ask(call, OP_CREATE_SNAPSHOT, json_pack("{ss*}", "name", asked.name));
    return snapshot ? e2b_respond(call, HTTP_STATUS_CREATED, e2b_describe_snapshot(snapshot)) : -1;
}

/* Returns the template's description, a null if there is none, or NULL on failure. */
static json_t *look_up(struct e2b_call *call, const struct e2b_name *name)
{
    AUTO_JSON *templates = e2b_ask(call, OP_LIST_TEMPLATES, json_object());
    json_t *template;
    size_t index;

    json_array_foreach (json_object_get(templates, "items"), index, template) {
        if (!name->is_snapshot && strcmp(json_get_string(template, "name") ?: "", name->text) == 0)
            return json_incref(template);
    }
    return templates ? json_null() : NULL;
}

int e2b_find_template(struct e2b_call *call)
{
    struct e2b_name name;

    TRY(e2b_read_name(&name, call->parts[0], call->err));

    AUTO_JSON *template = look_up(call, &name);
    if (!json_is_object(template))
        return template ? error_set(call->err, FAULT_NOT_FOUND, "there is no such template") : -1;
    return e2b_respond(call, HTTP_STATUS_OK,
                       json_pack("{ss sb}", "templateID", e2b_show_template(name.text), "public",
                                 !json_get_bool(template, "own")));
}

/* A template that all keys share is never removed by this route, not even for an admin key. */
int e2b_remove_template(struct e2b_call *call)
{
    struct e2b_name name;

    TRY(e2b_read_name(&name, call->parts[0], call->err));

    AUTO_JSON *template = look_up(call, &name);
    TRY(template ? 0 : -1);
    if (name.is_default)
        return error_set(call->err, FAULT_FORBIDDEN, "that template is shared by all keys");
    TRY(e2b_tell(call, json_get_bool(template, "own") ? OP_REMOVE_TEMPLATE : OP_REMOVE_SNAPSHOT,
                 json_pack("{ss}", "name", name.text)));
    return e2b_respond_empty(call, HTTP_STATUS_NO_CONTENT);
}
