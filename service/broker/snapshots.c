/* The calls about snapshots. In the host's store, a snapshot's name is prefixed with its key's
 * id. */
#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "service/broker/own_templates.h"
#include "service/broker/placement.h"
#include "service/broker/quota.h"
#include "store/home.h"

#define OWN_NAME_MAX (HOME_NAME_MAX - KEY_ID_LENGTH - 1)

int snapshot_stored_name(const struct key *key, const char *name, struct stored_name *stored)
{
    if (!text_is_name(name, OWN_NAME_MAX, "._-") || name[0] == '.')
        return error_set(
            last_error(), EINVAL,
            "a snapshot's name has 1 to %d letters, digits and \"._-\", and no '.' first",
            OWN_NAME_MAX);
    text_format(stored->text, sizeof stored->text, "%s.%s", key->id, name);
    return 0;
}

static int explain(int code, const char *name)
{
    if (code == ENOENT)
        return error_set(last_error(), ENOENT, "there is no snapshot \"%s\"", name);
    if (code == EEXIST)
        return error_set(last_error(), EEXIST, "there is a snapshot \"%s\" already", name);
    return -1;
}

int snapshot_explain(const char *name)
{
    return explain(last_error()->code, name);
}

/* A search for a key's snapshots. `name` and `source`, a sandbox's id, each narrow it unless they
 * are NULL. */
struct search {
    const char *key, *name, *source;
    json_t *found;
};

static int gather(void *context, const struct dayfly_snapshot_info *info)
{
    struct search *search = context;
    const char *rest = text_after(info->name, search->key);
    const char *name = rest ? text_after(rest, ".") : NULL;

    if (!name || (search->name && strcmp(name, search->name) != 0) ||
        (search->source && strcmp(info->source, search->source) != 0))
        return 0;
    return json_array_append_new(
        search->found,
        json_pack("{ss ss ss so sI sI sI}", "id", name, "sandbox_id", info->source, "template",
                  own_template_shown_name(info->template_name), "created_at",
                  describe_time(info->taken), "cpu", (json_int_t)info->cpus, "memory_mb",
                  (json_int_t)info->memory_mib, "size_bytes", (json_int_t)info->layer_bytes));
}

static json_t *find_here(const struct call *call, const char *name, const char *source)
{
    AUTO_JSON *found = json_array();

    if (dayfly_snapshot_list(gather, &(struct search){call->key.id, name, source, found}) < 0)
        return NULL;
    return json_incref(found);
}

static int add_answer(void *found, const struct node *node, json_t *result)
{
    (void)node;
    json_array_extend(found, result);
    return 0;
}

/* A snapshot stays on the node that took it, and the others ask for it. */
static json_t *find(struct call *call, const char *name, const char *source)
{
    AUTO_JSON *found = find_here(call, name, source);
    bool is_whole = name && json_array_size(found) > 0;

    if (!found || (!is_whole && settings.placement->ask_nodes(
                                    call, OP_OWN_SNAPSHOTS,
                                    json_pack("{ss* ss*}", "name", name, "sandbox_id", source),
                                    add_answer, found) < 0))
        return NULL;
    return json_incref(found);
}

int call_own_snapshots(struct call *call)
{
    call->result = find_here(call, call->request.name, call->request.sandbox_id);
    return call->result ? 0 : -1;
}

static int answer_with(struct call *call, const char *name)
{
    AUTO_JSON *found = find(call, name, NULL);

    if (found && json_array_size(found) == 0)
        return explain(ENOENT, name);
    call->result = json_incref(json_array_get(found, 0));
    return found ? 0 : -1;
}

/* Checks the key's quota of snapshots, and that no node has a snapshot of that name. */
static int check_room(struct call *call, const char *name)
{
    unsigned under_way = usage_reserve_snapshot();
    AUTO_JSON *all = find(call, NULL, NULL);

    if (all && json_array_size(all) + under_way > call->key.snapshots_max)
        return error_set(last_error(), FAULT_QUOTA, "this key may have %" PRIu64 " snapshots",
                         call->key.snapshots_max);
    for (size_t i = 0; i < json_array_size(all); i++) {
        const char *taken = json_get_string(json_array_get(all, i), "id");

        if (taken && strcmp(taken, name) == 0)
            return explain(EEXIST, name);
    }
    return all ? 0 : -1;
}

int call_create_snapshot(struct call *call)
{
    struct stored_name stored;
    char invented[32];
    const char *name = call->request.name ?: invented;
    struct amounts price;
    uint64_t random;

    if (io_random(&random, sizeof random) < 0)
        return error_errno(last_error(), "cannot name the snapshot");
    text_format(invented, sizeof invented, "snap-%016" PRIx64, random);
    TRY(snapshot_stored_name(&call->key, name, &stored));
    TRY(check_room(call, name));
    TRY(quota_price_copy(call, 0, &price));
    TRY(quota_claim(call, price));
    if (dayfly_snapshot_create(call->sandbox, stored.text) < 0)
        return snapshot_explain(name);
    quota_charge(call, price);
    return answer_with(call, name);
}

int call_list_snapshots(struct call *call)
{
    const char *source = call->request.sandbox_id;

    return (call->result = json_pack("{so}", "snapshots", find(call, NULL, source))) ? 0 : -1;
}

int call_get_snapshot(struct call *call)
{
    return answer_with(call, call->request.name);
}

int call_remove_snapshot(struct call *call)
{
    struct stored_name stored;
    const char *name = call->request.name;

    TRY(snapshot_stored_name(&call->key, name, &stored));
    return dayfly_snapshot_remove(stored.text) < 0 ? snapshot_explain(name) : 0;
}
