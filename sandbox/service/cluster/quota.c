#include "sandbox/service/cluster/quota.h"

#include "sandbox/service/cluster/cluster.h"
#include "sandbox/service/cluster/peers.h"

int call_usage(struct call *call)
{
    int owned = ledger_count_owned(&call->key, json_is_true(json_object_get(call->body, "exact")),
                                   api_error());

    call->result = json_pack("{si}", "owned", owned);
    return owned < 0 ? -1 : 0;
}

static int add_usage(void *total, const struct node *node, json_t *result)
{
    (void)node;
    *(uint64_t *)total += (uint32_t)json_integer_value(json_object_get(result, "owned"));
    return 0;
}

/* The claim comes before the count, so of two that are made at once one sees the other. */
int quota_claim(struct call *call, unsigned count)
{
    uint64_t total = 0;

    ledger_claim(count);
    for (int exact = false; exact <= true; exact++) {
        int owned = ledger_count_owned(&call->key, exact, api_error());

        TRY(owned);
        total = (uint64_t)owned;
        TRY(peers_ask(call, "usage", json_pack("{sb}", "exact", exact), add_usage, &total));
        if (total <= call->key.sandboxes_max)
            return 0;
    }
    return ledger_refuse_quota(&call->key, total - count, api_error());
}
