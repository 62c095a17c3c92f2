#include "service/broker/quota.h"

#include <inttypes.h>
#include <sodium.h>

#include "base/clock.h"
#include "service/broker/overrun.h"
#include "service/broker/placement.h"
#include "service/broker/storage.h"

#define CONTENTION_TIMEOUT_MS 20000
#define FIRST_PAUSE_US 50000
#define LONGEST_PAUSE_US 2000000
/* This limit on a node's figures is small enough that their sum over all nodes cannot overflow. */
#define AMOUNT_MAX (INT64_C(1) << 52)

static double in_mib(uint64_t bytes)
{
    return (double)bytes / (double)MIB;
}

int quota_refuse_storage(const struct key *key, uint64_t used, uint64_t wanted)
{
    struct error *err = last_error();

    error_record(err, FAULT_QUOTA, "this key may store %.1f MiB, and has %.1f MiB",
                 in_mib(key->storage_bytes_max), in_mib(used));
    if (wanted > 0)
        error_record_context(err, "the copy needs up to %.1f MiB", in_mib(wanted));
    return error_hint(err, "kill a sandbox, remove a snapshot, or delete new files in a sandbox");
}

static struct amounts total_of(const struct usage *usage)
{
    struct amounts total = usage->owned;

    amounts_add(&total, usage->claimed);
    return total;
}

/* A wake is exempt, because the owner must be able to fetch and delete files. See overrun.h. */
static bool lacks_storage(const struct usage *usage, const struct claim *claim,
                          const struct key *key)
{
    return !claim->woken.text[0] &&
           total_of(usage).storage_bytes + claim->amounts.storage_bytes > key->storage_bytes_max;
}

static int judge(const struct usage *usage, const struct claim *claim, const struct key *key)
{
    struct amounts used = total_of(usage), wanted = claim->amounts;
    bool wakes_alone = claim->woken.text[0] && used.memory_mib == 0;
    struct error *err = last_error();

    if (wanted.sandboxes > 0 && used.sandboxes + wanted.sandboxes > key->sandboxes_max) {
        error_record(err, FAULT_QUOTA, "this key may have %" PRIu64 " sandboxes, and has %" PRIu64,
                     key->sandboxes_max, used.sandboxes);
        return error_hint(err, "kill one; those that are hibernated count too");
    }
    if (wanted.memory_mib > 0 && !wakes_alone &&
        used.memory_mib + wanted.memory_mib > key->memory_mib_max) {
        error_record(err, FAULT_QUOTA,
                     "this key may have %" PRIu64 " MiB of memory awake, has %" PRIu64
                     " MiB, and needs %" PRIu64 " MiB more",
                     key->memory_mib_max, used.memory_mib, wanted.memory_mib);
        return error_hint(err, "hibernate or kill a sandbox, or ask for less memory");
    }
    if (lacks_storage(usage, claim, key))
        return quota_refuse_storage(key, used.storage_bytes, wanted.storage_bytes);
    return 0;
}

static int refresh(struct freshness fresh)
{
    TRY(fresh.sandboxes ? usage_catch_up() : 0);
    return fresh.storage ? storage_measure(NULL) : 0;
}

/* clang-format off */
#define AMOUNT(key, member) {key, FIELD_NUMBER, offsetof(struct usage, member), .max = AMOUNT_MAX}
/* clang-format on */

/* The fields in which a node reports a key's usage on that node. */
static const struct field usage_fields[] = {
    AMOUNT("owned", owned.sandboxes),
    AMOUNT("owned_memory_mib", owned.memory_mib),
    AMOUNT("owned_storage_bytes", owned.storage_bytes),
    AMOUNT("claimed", claimed.sandboxes),
    AMOUNT("claimed_memory_mib", claimed.memory_mib),
    AMOUNT("claimed_storage_bytes", claimed.storage_bytes),
    {0},
};

int call_usage(struct call *call)
{
    TRY(refresh(call->request.fresh));

    struct usage usage = usage_count(&(struct claim){owner_of_key(&call->key)});
    call->result = json_write_fields(usage_fields, &usage);
    return 0;
}

static int add_answer(void *context, const struct node *node, json_t *result)
{
    struct usage *total = context, theirs = {0};

    (void)node;
    json_read_known(result, usage_fields, &theirs, &(struct error){0});
    amounts_add(&total->owned, theirs.owned);
    amounts_add(&total->claimed, theirs.claimed);
    return 0;
}

static int count_everywhere(struct call *call, const struct claim *claim, struct freshness fresh,
                            struct usage *usage)
{
    TRY(refresh(fresh));
    *usage = usage_count(claim);
    return settings.placement->ask_nodes(
        call, OP_USAGE,
        json_pack("{sb sb}", "exact", fresh.sandboxes, "exact_storage", fresh.storage), add_answer,
        usage);
}

int quota_count_storage(struct call *call, bool fresh, uint64_t *bytes)
{
    struct usage usage;

    TRY(count_everywhere(call, &(struct claim){owner_of_key(&call->key)},
                         (struct freshness){.storage = fresh}, &usage));
    *bytes = usage.owned.storage_bytes;
    return 0;
}

int quota_claim_alone(struct call *call, const struct claim *claim)
{
    if (usage_claim_if(claim, judge, &call->key) == 0)
        return 0;

    struct usage usage = usage_count(claim);
    TRY(refresh((struct freshness){true, lacks_storage(&usage, claim, &call->key)}));
    return usage_claim_if(claim, judge, &call->key);
}

/* Each call records its claim before it counts, so of two concurrent claims at least one sees the
 * other. If they refuse each other, both withdraw and retry after a random pause. */
int quota_claim_among_nodes(struct call *call, const struct claim *claim)
{
    int64_t deadline = deadline_in_ms(CONTENTION_TIMEOUT_MS);
    struct freshness fresh = {0};

    for (unsigned pause = FIRST_PAUSE_US;; pause = MIN(2 * pause, LONGEST_PAUSE_US)) {
        struct usage usage;

        usage_claim(claim);
        TRY(count_everywhere(call, claim, fresh, &usage));
        if (judge(&usage, claim, &call->key) == 0)
            return 0;
        usage_claim(&(struct claim){0});
        if (fresh.sandboxes &&
            (judge(&(struct usage){usage.owned}, claim, &call->key) < 0 || clock_now() > deadline))
            return -1;
        fresh = (struct freshness){true, lacks_storage(&usage, claim, &call->key)};
        usleep(randombytes_uniform(pause));
    }
}

int quota_claim(struct call *call, struct amounts price)
{
    return settings.placement->claim(call, &(struct claim){owner_of_key(&call->key), price});
}

void quota_charge(const struct call *call, struct amounts price)
{
    storage_charge(owner_of_key(&call->key), price.storage_bytes);
}

/* A copy's new layer holds no more than the pages that the sandbox has to itself. */
static int price_one_child(void *price, const struct dayfly_info *info)
{
    *(struct amounts *)price = (struct amounts){1, info->memory_mib, info->memory_used_bytes};
    return 0;
}

int quota_price_copy(struct call *call, uint64_t children, struct amounts *price)
{
    TRY(dayfly_inspect(call->sandbox, price_one_child, price));
    price->sandboxes *= children;
    price->memory_mib *= children;
    return 0;
}

int quota_admit_wake(struct call *call)
{
    struct amounts price = {.memory_mib = usage_memory_mib(call->id.text)};

    TRY(settings.placement->claim(call,
                                  &(struct claim){owner_of_key(&call->key), price, call->id}));
    TRY(overrun_admit(call, OVERRUN_START));
    return usage_reserve(1, false);
}

int quota_admit_disk(const struct call *call, uint64_t disk_mib)
{
    if (disk_mib * MIB > call->key.storage_bytes_max)
        return error_set(last_error(), FAULT_QUOTA,
                         "this key may store %.1f MiB, so it cannot have a disk of %" PRIu64 " MiB",
                         in_mib(call->key.storage_bytes_max), disk_mib);
    return 0;
}
