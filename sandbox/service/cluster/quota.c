#include "sandbox/service/cluster/quota.h"

#include <sodium.h>

#include "base/clock.h"
#include "sandbox/service/cluster/cluster.h"
#include "sandbox/service/cluster/peers.h"

#define RIVALS_PATIENCE_MS 20000
#define FIRST_PAUSE_US 50000
#define LONGEST_PAUSE_US 2000000

int call_usage(struct call *call)
{
    struct usage usage;

    TRY(ledger_count_usage(&call->key, json_is_true(json_object_get(call->body, "exact")), &usage,
                           api_error()));
    call->result = json_pack("{sI sI}", "owned", (json_int_t)usage.owned, "claimed",
                             (json_int_t)usage.claimed);
    return 0;
}

static int add_usage(void *context, const struct node *node, json_t *result)
{
    struct usage *total = context;

    (void)node;
    total->owned += (uint32_t)json_integer_value(json_object_get(result, "owned"));
    total->claimed += (uint32_t)json_integer_value(json_object_get(result, "claimed"));
    return 0;
}

/* The claim comes before the count, so of two that are made at once one sees the other. Where each
 * sees the other, both stand back for a random while. */
int quota_claim(struct call *call, unsigned count)
{
    int64_t deadline = deadline_in_ms(RIVALS_PATIENCE_MS);
    uint64_t most = call->key.sandboxes_max;

    for (unsigned pause = FIRST_PAUSE_US;; pause = MIN(2 * pause, LONGEST_PAUSE_US)) {
        bool exact = pause > FIRST_PAUSE_US;
        struct usage total;

        ledger_claim(count);
        TRY(ledger_count_usage(&call->key, exact, &total, api_error()));
        TRY(peers_ask(call, "usage", json_pack("{sb}", "exact", exact), add_usage, &total));
        if (total.owned + total.claimed <= most)
            return 0;
        ledger_claim(0);
        if (exact && (total.owned + count > most || clock_now() > deadline))
            return ledger_refuse_quota(&call->key, total.owned, api_error());
        usleep(randombytes_uniform(pause));
    }
}
