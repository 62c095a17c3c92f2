#include "service/broker/create_request.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "service/broker/call.h"

#define ABSENT UINT64_MAX

struct asked {
    struct create_request request;
    uint64_t ttl_seconds;
    bool persistent, clear_deny;
    json_t *metadata, *allow, *deny, *remove_deny;
    unsigned mode;
};

#define IN_ASKED(member) offsetof(struct asked, member)

static const char *const modes[] = {"public", "none", "allow", NULL};

/* Each kind of request takes a stretch of these. */
static const struct field fields[] = {
    {"template", FIELD_STRING, IN_ASKED(request.template_name), false, 1, KIB},
    {"from_snapshot", FIELD_STRING, IN_ASKED(request.snapshot), false, 1, KIB},
    {"cold", FIELD_BOOL, IN_ASKED(request.cold)},
    {"volumes", FIELD_LEFT_OUT, .feature = "volumes"},
    {"cpu", FIELD_LEFT_OUT, .feature = "size apart from the template's"},
    {"memory_mb", FIELD_LEFT_OUT, .feature = "size apart from the template's"},
    {"ttl_seconds", FIELD_NUMBER, IN_ASKED(ttl_seconds), false, 1, SECONDS_MAX},
    {"persistent", FIELD_BOOL, IN_ASKED(persistent)},
    {"metadata", FIELD_OBJECT, IN_ASKED(metadata)},
    {"egress", FIELD_CHOICE, IN_ASKED(mode), .choices = modes},
    {"allow", FIELD_STRINGS, IN_ASKED(allow), .max = POLICY_RULES_MAX},
    {"deny", FIELD_STRINGS, IN_ASKED(deny), .max = POLICY_RULES_MAX},
    {"remove_deny", FIELD_STRINGS, IN_ASKED(remove_deny), .max = POLICY_RULES_MAX},
    {"clear_deny", FIELD_BOOL, IN_ASKED(clear_deny)},
    {"proxy", FIELD_STRING, IN_ASKED(request.egress.proxy), .max = 2 * KIB},
    {"egress_rate", FIELD_NUMBER, IN_ASKED(request.egress.rate), .max = INT64_MAX},
    {"egress_quota", FIELD_NUMBER, IN_ASKED(request.egress.quota), .max = INT64_MAX},
    {"count", FIELD_NUMBER, IN_ASKED(request.count), false, 1, DAYFLY_FORK_MAX},
};

static const struct {
    const char *first, *last;
} stretches[] = {
    [REQUEST_CREATE] = {"template", "egress_quota"},
    [REQUEST_FORK] = {"ttl_seconds", "count"},
    [REQUEST_EGRESS] = {"egress", "egress_quota"},
    [REQUEST_LIFECYCLE] = {"ttl_seconds", "persistent"},
};

static int read_fields(json_t *body, enum request_kind kind, struct asked *asked, struct error *err)
{
    struct field chosen[ARRAY_LEN(fields) + 1] = {0};
    const struct field *from = fields;

    while (strcmp(from->name, stretches[kind].first) != 0)
        from++;
    for (struct field *to = chosen; strcmp((*to = *from++).name, stretches[kind].last) != 0;)
        to++;
    return json_read_fields(body, chosen, asked, err);
}

int create_request_add_pairs(json_t *list, json_t *object, const char *field, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        if (!json_is_string(value) || strchr(key, '='))
            return error_set(err, EINVAL, "\"%s\" must have strings as values, and no '=' in a key",
                             field);
        if (json_array_append_new(list, json_sprintf("%s=%s", key, json_string_value(value))) < 0)
            return error_set(err, ENOMEM, "out of memory");
    }
    return 0;
}

static int read_labels(struct create_request *request, json_t *metadata, const char *owner,
                       struct error *err)
{
    request->label_texts = json_pack("[o]", json_sprintf(OWNER_LABEL "=%s", owner));
    TRY(create_request_add_pairs(request->label_texts, metadata, "metadata", err));
    for (size_t i = 1; i < json_array_size(request->label_texts); i++) {
        if (text_after(json_string_value(json_array_get(request->label_texts, i)), LABEL_PREFIX))
            return error_set(err, EINVAL,
                             "metadata that starts with " LABEL_PREFIX " is Dayfly's own");
    }
    request->labels = json_borrow_strings(request->label_texts);
    return 0;
}

/* The API says 0 for no limit, and the library for no change. */
static uint64_t as_limit(uint64_t asked)
{
    return asked == ABSENT ? 0 : asked ? asked : DAYFLY_UNLIMITED;
}

static void read_egress(struct dayfly_egress *egress, const struct asked *asked)
{
    egress->size = sizeof *egress;
    egress->mode = modes[asked->mode] ? DAYFLY_EGRESS_PUBLIC + asked->mode
                   : asked->allow     ? DAYFLY_EGRESS_ALLOWED
                                      : DAYFLY_EGRESS_UNCHANGED;
    egress->allow = json_borrow_strings(asked->allow);
    egress->deny = json_borrow_strings(asked->deny);
    egress->remove_deny = json_borrow_strings(asked->remove_deny);
    egress->clear_deny = asked->clear_deny;
    egress->rate = as_limit(egress->rate);
    egress->quota = as_limit(egress->quota);
}

int create_request_read(struct create_request *request, json_t *body, enum request_kind kind,
                        const char *owner, struct error *err)
{
    struct asked asked = {.request = {.count = 1, .egress = {.rate = ABSENT, .quota = ABSENT}},
                          .mode = ARRAY_LEN(modes) - 1};

    TRY(read_fields(body, kind, &asked, err));
    if (asked.persistent && asked.ttl_seconds)
        return error_set(err, EINVAL, "a persistent sandbox has no \"ttl_seconds\"");
    *request = asked.request;
    request->ttl_ms = asked.persistent ? DAYFLY_TTL_NONE : asked.ttl_seconds * 1000;
    read_egress(&request->egress, &asked);
    TRY(read_labels(request, asked.metadata, owner, err));
    if (!request->labels || !request->egress.allow || !request->egress.deny ||
        !request->egress.remove_deny)
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}

void create_request_free(struct create_request *request)
{
    free(request->labels);
    free((void *)request->egress.allow);
    free((void *)request->egress.deny);
    free((void *)request->egress.remove_deny);
    json_decref(request->label_texts);
    *request = (struct create_request){0};
}
