/* Keeps one child of a fork, and ends the others on every node. */
#include <string.h>

#include "base/text.h"
#include "service/broker/placement.h"

struct siblings {
    const struct call *call;
    const char *fork;
    json_t *ids;
};

static int note_sibling(void *context, const struct dayfly_info *info)
{
    const struct siblings *siblings = context;

    return call_owns(siblings->call, info) && !info->promoted &&
           strcmp(info->fork, siblings->fork) == 0 &&
           json_array_append_new(siblings->ids, json_string(info->id)) < 0;
}

static int kill_one(const struct call *call, const char *id)
{
    struct call other = *call;
    AUTO_HANDLE *sandbox = other.sandbox = dayfly_open(id);

    text_copy(other.id.text, sizeof other.id.text, id);
    return sandbox ? (settings.placement->handlers[OP_KILL] ?: call_kill)(&other) : -1;
}

static json_t *make_outcome(void)
{
    return json_pack("{s[] s{}}", "deleted", "failures");
}

static int end_siblings_here(const struct call *call, const char *fork, json_t *outcome)
{
    AUTO_JSON *ids = json_array();

    TRY(dayfly_list(note_sibling, &(struct siblings){call, fork, ids}));
    for (size_t i = 0; i < json_array_size(ids); i++) {
        const char *id = json_string_value(json_array_get(ids, i));

        if (kill_one(call, id) == 0)
            json_array_append_new(json_object_get(outcome, "deleted"), json_string(id));
        else
            json_object_set_new(json_object_get(outcome, "failures"), id,
                                json_string(last_error()->message));
    }
    return 0;
}

int call_end_siblings(struct call *call)
{
    return end_siblings_here(call, call->request.name, call->result = make_outcome());
}

/* A node that does not answer may have siblings, and their ids are not known here. */
static int add_outcome(void *outcome, const struct node *node, json_t *result)
{
    json_t *failures = json_object_get(outcome, "failures");

    (void)node;
    json_array_extend(json_object_get(outcome, "deleted"), json_object_get(result, "deleted"));
    json_object_update(failures, json_object_get(result, "failures"));
    if (!result)
        json_object_set_new(failures, "node", json_string(last_error()->message));
    return 0;
}

static int keep_fork(void *fork, const struct dayfly_info *info)
{
    text_copy(fork, sizeof(struct sandbox_id), info->fork);
    return 0;
}

int call_promote(struct call *call)
{
    const char *expected = call->request.name;
    struct sandbox_id fork;

    TRY(dayfly_inspect(call->sandbox, keep_fork, &fork));
    if (!fork.text[0])
        return error_set(last_error(), FAULT_CONFLICT, "the sandbox is no fork's child");
    if (expected && strcmp(expected, fork.text) != 0)
        return error_set(last_error(), FAULT_CONFLICT, "the sandbox has another \"tree_id\"");
    TRY(dayfly_promote(call->sandbox));
    call->result = make_outcome();
    json_object_update_new(call->result,
                           json_pack("{ss ss}", "winner", call->id.text, "tree_id", fork.text));
    if (!call->request.ends_siblings)
        return 0;
    TRY(end_siblings_here(call, fork.text, call->result));
    return settings.placement->ask_nodes(
        call, OP_END_SIBLINGS, json_pack("{ss}", "name", fork.text), add_outcome, call->result);
}
