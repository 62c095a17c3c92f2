#include "sandbox/overrides.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "net/policy.h"
#include "sandbox/egress.h"
#include "store/grant.h"

static int read_label(json_t *labels, const char *label, struct error *err)
{
    const char *value = strchr(label, '=');
    char key[LABEL_KEY_MAX + 2];

    if (!value)
        return error_set(err, EINVAL, "the label \"%.64s\" is not KEY=VALUE", label);
    text_format(key, sizeof key, "%.*s", (int)(value - label), label);
    TRY(label_check(key, ++value, err));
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
    return egress_compose_change(overrides->policy, &overrides->secrets, &overrides->ceiling,
                                 egress, err);
}

void overrides_free(struct overrides *overrides)
{
    json_decref(overrides->labels);
    json_decref(overrides->policy);
    json_decref(overrides->secrets);
    *overrides = (struct overrides){0};
}

/* The path is made absolute, because a keeper has another working directory. */
static void choose_resolver(struct snapshot *snapshot)
{
    const char *chosen = secure_getenv("DAYFLY_RESOLV_CONF") ?: "";
    char *path = snapshot->resolv_conf;

    if (chosen[0] ? !realpath(chosen, path) : !path[0])
        text_copy(path, PATH_MAX, chosen[0] ? chosen : "/etc/resolv.conf");
}

int overrides_apply(const struct overrides *overrides, struct snapshot *snapshot, struct error *err)
{
    AUTO_JSON *inherited = snapshot->policy ?: json_pack("{ss}", "mode", "public");
    AUTO(policy_free) struct policy checked = {0};

    if (!(snapshot->policy = policy_amend(inherited, overrides->policy, err)))
        return -1;
    if (overrides->ceiling)
        ceiling_clamp(&overrides->ceiling->limits, snapshot->policy);
    policy_choose_pool(snapshot->policy);
    choose_resolver(snapshot);
    snapshot->spec.labels = snapshot->spec.labels ?: json_object();
    json_object_update(snapshot->spec.labels, overrides->labels);
    TRY(labels_check_count(snapshot->spec.labels, err));
    TRY(grant_amend(snapshot->policy, &snapshot->spec, overrides->secrets, err));
    return policy_load(&checked, snapshot->policy, err);
}
