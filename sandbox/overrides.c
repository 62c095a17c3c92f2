#include "sandbox/overrides.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "net/policy.h"
#include "sandbox/egress.h"

#define LABELS_MAX 32
#define LABEL_KEY_MAX 63
#define LABEL_VALUE_MAX 255

static int check_label(const char *key, const char *value, struct error *err)
{
    if (!text_is_name(key, LABEL_KEY_MAX, "._-/"))
        return error_set(err, EINVAL, "a label's key has 1 to %d letters, digits and \"._-/\"",
                         LABEL_KEY_MAX);
    if (!text_is_printable(value, LABEL_VALUE_MAX))
        return error_set(err, EINVAL, "the value of label %s must be up to %d bytes of plain text",
                         key, LABEL_VALUE_MAX);
    return 0;
}

static int check_count(json_t *labels, struct error *err)
{
    if (json_object_size(labels) > LABELS_MAX)
        return error_set(err, EINVAL, "a sandbox has at most %d labels", LABELS_MAX);
    return 0;
}

int labels_check(json_t *labels, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach (labels, key, value)
        TRY(check_label(key, json_string_value(value), err));
    return check_count(labels, err);
}

static int read_label(json_t *labels, const char *label, struct error *err)
{
    const char *value = strchr(label, '=');
    char key[LABEL_KEY_MAX + 2];

    if (!value)
        return error_set(err, EINVAL, "the label \"%.64s\" is not KEY=VALUE", label);
    text_format(key, sizeof key, "%.*s", (int)(value - label), label);
    TRY(check_label(key, ++value, err));
    if (json_object_set_new(labels, key, json_string(value)) < 0)
        return error_set(err, ENOMEM, "out of memory");
    return 0;
}

int overrides_read(struct overrides *overrides, const char *const *labels,
                   const struct dayfly_egress *egress, struct error *err)
{
    *overrides = (struct overrides){json_object(), json_object()};
    for (; labels && *labels; labels++)
        TRY(read_label(overrides->labels, *labels, err));
    return egress_compose_change(overrides->policy, egress, err);
}

void overrides_free(struct overrides *overrides)
{
    json_decref(overrides->labels);
    json_decref(overrides->policy);
    *overrides = (struct overrides){0};
}

static void settle(json_t *object, const char *key, const char *chosen, const char *otherwise)
{
    if (chosen && chosen[0])
        json_object_set_new(object, key, json_string(chosen));
    else if (!json_object_get(object, key))
        json_object_set_new(object, key, json_string(otherwise));
}

/* A keeper has another working directory. */
static void settle_resolver(json_t *facts)
{
    const char *chosen = secure_getenv("DAYFLY_RESOLV_CONF");
    AUTO_FREE char *whole = chosen && chosen[0] ? realpath(chosen, NULL) : NULL;

    settle(facts, "resolv_conf", whole ? whole : chosen, "/etc/resolv.conf");
}

int overrides_apply(const struct overrides *overrides, struct snapshot *snapshot, struct error *err)
{
    AUTO_JSON *inherited =
        snapshot->policy ? snapshot->policy : json_pack("{ss}", "mode", "public");
    AUTO(policy_free) struct policy checked = {0};

    if (!snapshot->facts)
        snapshot->facts = json_pack("{s{}}", "labels");
    if (!(snapshot->policy = policy_amend(inherited, overrides->policy, err)))
        return -1;
    egress_clamp(snapshot->policy);
    settle(snapshot->policy, "pool", secure_getenv("DAYFLY_NETWORK"), DEFAULT_POOL);
    settle_resolver(snapshot->facts);

    json_t *labels = json_object_get(snapshot->facts, "labels");
    json_object_update(labels, overrides->labels);
    TRY(check_count(labels, err));
    return policy_load(&checked, snapshot->policy, err);
}
