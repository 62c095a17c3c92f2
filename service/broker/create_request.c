#include "service/broker/create_request.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "service/broker/call.h"

#define ABSENT UINT64_MAX

struct asked {
    struct wish wish;
    uint64_t ttl_seconds;
    bool persistent, clear_deny;
    json_t *metadata, *allow, *deny, *remove_deny;
    unsigned mode;
};

#define IN_ASKED(member) offsetof(struct asked, member)

static const char *const modes[] = {"public", "none", "allow", NULL};

/* Each kind of request takes a stretch of these. */
static const struct field fields[] = {
    {"template", FIELD_STRING, IN_ASKED(wish.template_name), false, 1, KIB},
    {"from_snapshot", FIELD_STRING, IN_ASKED(wish.snapshot), false, 1, KIB},
    {"cold", FIELD_BOOL, IN_ASKED(wish.cold)},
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
    {"proxy", FIELD_STRING, IN_ASKED(wish.egress.proxy), .max = 2 * KIB},
    {"egress_rate", FIELD_NUMBER, IN_ASKED(wish.egress.rate), .max = INT64_MAX},
    {"egress_quota", FIELD_NUMBER, IN_ASKED(wish.egress.quota), .max = INT64_MAX},
    {"count", FIELD_NUMBER, IN_ASKED(wish.count), false, 1, DAYFLY_FORK_MAX},
};

static const struct {
    const char *first, *last;
} stretches[] = {
    [WISH_CREATE] = {"template", "egress_quota"},
    [WISH_FORK] = {"ttl_seconds", "count"},
    [WISH_EGRESS] = {"egress", "egress_quota"},
    [WISH_LIFECYCLE] = {"ttl_seconds", "persistent"},
};

static int read_fields(json_t *body, enum wish_kind kind, struct asked *asked, struct error *err)
{
    struct field chosen[ARRAY_LEN(fields) + 1] = {0};
    const struct field *from = fields;

    while (strcmp(from->name, stretches[kind].first) != 0)
        from++;
    for (struct field *to = chosen; strcmp((*to = *from++).name, stretches[kind].last) != 0;)
        to++;
    return json_read_fields(body, chosen, asked, err);
}

int wish_add_pairs(json_t *list, json_t *object, const char *field, struct error *err)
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

static int read_labels(struct wish *wish, json_t *metadata, const char *owner, struct error *err)
{
    wish->label_texts = json_pack("[o]", json_sprintf(OWNER_LABEL "=%s", owner));
    TRY(wish_add_pairs(wish->label_texts, metadata, "metadata", err));
    for (size_t i = 1; i < json_array_size(wish->label_texts); i++) {
        if (text_after(json_string_value(json_array_get(wish->label_texts, i)), LABEL_PREFIX))
            return error_set(err, EINVAL,
                             "metadata that starts with " LABEL_PREFIX " is Dayfly's own");
    }
    wish->labels = json_borrow_strings(wish->label_texts);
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

int wish_read(struct wish *wish, json_t *body, enum wish_kind kind, const char *owner,
              struct error *err)
{
    struct asked asked = {.wish = {.count = 1, .egress = {.rate = ABSENT, .quota = ABSENT}},
                          .mode = ARRAY_LEN(modes) - 1};

    TRY(read_fields(body, kind, &asked, err));
    if (asked.persistent && asked.ttl_seconds)
        return error_set(err, EINVAL, "a persistent sandbox has no \"ttl_seconds\"");
    *wish = asked.wish;
    wish->ttl_ms = asked.persistent ? DAYFLY_TTL_NONE : asked.ttl_seconds * 1000;
    read_egress(&wish->egress, &asked);
    TRY(read_labels(wish, asked.metadata, owner, err));
    if (!wish->labels || !wish->egress.allow || !wish->egress.deny || !wish->egress.remove_deny)
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}

void wish_free(struct wish *wish)
{
    free(wish->labels);
    free((void *)wish->egress.allow);
    free((void *)wish->egress.deny);
    free((void *)wish->egress.remove_deny);
    json_decref(wish->label_texts);
    *wish = (struct wish){0};
}
