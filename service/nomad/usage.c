/* What a key has on the other nodes. */
#include "service/nomad/cluster.h"
#include "service/nomad/peers.h"

/* So that the figures of all nodes can be added up. */
#define AMOUNT_MAX (INT64_C(1) << 52)

int call_usage(struct call *call)
{
    struct freshness fresh = {json_is_true(json_object_get(call->body, "exact")),
                              json_is_true(json_object_get(call->body, "exact_storage"))};

    TRY(quota_refresh(fresh));

    struct usage usage = usage_count(&(struct claim){owner_of_key(&call->key)});
    call->result = json_pack("{sI sI sI sI sI sI}", "owned", (json_int_t)usage.owned.sandboxes,
                             "owned_memory_mib", (json_int_t)usage.owned.memory_mib,
                             "owned_storage_bytes", (json_int_t)usage.owned.storage_bytes,
                             "claimed", (json_int_t)usage.claimed.sandboxes, "claimed_memory_mib",
                             (json_int_t)usage.claimed.memory_mib, "claimed_storage_bytes",
                             (json_int_t)usage.claimed.storage_bytes);
    return 0;
}

static uint64_t amount(json_t *result, const char *name)
{
    json_int_t value = json_integer_value(json_object_get(result, name));

    return value < 0 ? 0 : (uint64_t)MIN(value, AMOUNT_MAX);
}

static int add_answer(void *context, const struct node *node, json_t *result)
{
    struct usage *total = context;

    (void)node;
    amounts_add(&total->owned,
                (struct amounts){amount(result, "owned"), amount(result, "owned_memory_mib"),
                                 amount(result, "owned_storage_bytes")});
    amounts_add(&total->claimed,
                (struct amounts){amount(result, "claimed"), amount(result, "claimed_memory_mib"),
                                 amount(result, "claimed_storage_bytes")});
    return 0;
}

int cluster_add_usage(struct call *call, struct freshness fresh, struct usage *usage)
{
    return peers_ask(call, "usage",
                     json_pack("{sb sb}", "exact", fresh.sandboxes, "exact_storage", fresh.storage),
                     add_answer, usage);
}
