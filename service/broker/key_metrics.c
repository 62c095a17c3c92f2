#include "service/broker/key_metrics.h"

#include <string.h>

#include "service/broker/audit.h"
#include "service/broker/metrics.h"
#include "service/broker/shared.h"
#include "service/broker/storage.h"

#define KEYS_MAX 4096

enum figure {
    CPU_MS,
    SENT_BYTES,
    RECEIVED_BYTES,
    COUNTER_COUNT,
    MEMORY_BYTES = COUNTER_COUNT,
    DISK_BYTES,
    SANDBOXES,
    FIGURE_COUNT
};

static const struct {
    const char *name, *help;
    double unit;
} series[] = {
    [CPU_MS] = {"dayfly_key_cpu_seconds_total", "Processor time of the key's sandboxes.", 1e-3},
    [SENT_BYTES] = {"dayfly_key_sent_bytes_total", "What their guests have sent.", 1},
    [RECEIVED_BYTES] = {"dayfly_key_received_bytes_total", "What their guests have received.", 1},
    [MEMORY_BYTES] = {"dayfly_key_memory_bytes", "The memory that is private to them.", 1},
    [DISK_BYTES] = {"dayfly_key_disk_bytes", "What counts against the key's storage quota.", 1},
    [SANDBOXES] = {"dayfly_key_sandboxes", "The key's sandboxes, in any state.", 1},
};

struct account {
    struct owner owner;
    uint64_t ended[COUNTER_COUNT]; /* of the sandboxes up to `serial` */
    /* A counter must never fall, even while a sandbox does not answer. */
    uint64_t highest[COUNTER_COUNT];
};

static struct ledger {
    pthread_mutex_t lock;
    uint64_t serial;
    struct account accounts[KEYS_MAX];
} * ledger;

/* One reading. It starts from a copy of the ledger, and adds the sandboxes that this lacks. */
struct reading {
    struct ledger before;
    uint64_t figures[KEYS_MAX][FIGURE_COUNT]; /* in the order of the accounts */
    json_t *counted;                          /* has the ids of the live sandboxes */
};

int key_metrics_open(struct error *err)
{
    if (!(ledger = shared_create(sizeof *ledger, err)))
        return -1;
    ledger->serial = audit_last_ended();
    return 0;
}

/* Returns the number of the key's account, which it opens if need be, or KEYS_MAX. */
static size_t find_account(const char *id)
{
    LOCKED(&ledger->lock);
    size_t number = 0;

    while (number < KEYS_MAX && ledger->accounts[number].owner.id[0] &&
           strcmp(ledger->accounts[number].owner.id, id) != 0)
        number++;
    if (number < KEYS_MAX)
        memcpy(ledger->accounts[number].owner.id, id, strnlen(id, KEY_ID_LENGTH));
    return id[0] ? number : KEYS_MAX;
}

static void add_counters(uint64_t counters[COUNTER_COUNT], const struct dayfly_info *info)
{
    counters[CPU_MS] += info->cpu_used_ms;
    counters[SENT_BYTES] += info->sent_bytes;
    counters[RECEIVED_BYTES] += info->received_bytes;
}

void key_metrics_add_ended(const struct dayfly_info *info)
{
    size_t number = find_account(owner_of_sandbox(info).id);
    LOCKED(&ledger->lock);

    ledger->serial = info->serial;
    if (number < KEYS_MAX)
        add_counters(ledger->accounts[number].ended, info);
}

static int count_sandbox(void *context, const struct dayfly_info *info)
{
    struct reading *reading = context;
    size_t number = find_account(owner_of_sandbox(info).id);

    if (number == KEYS_MAX || json_object_get(reading->counted, info->id))
        return 0;
    add_counters(reading->figures[number], info);
    if (strcmp(info->state, "ended") == 0)
        return 0;
    reading->figures[number][MEMORY_BYTES] += info->keeper_pid ? info->memory_used_bytes : 0;
    reading->figures[number][SANDBOXES]++;
    return json_object_set_new(reading->counted, info->id, json_true());
}

static void copy_ledger(struct ledger *copy)
{
    LOCKED(&ledger->lock);

    *copy = *ledger;
}

static uint64_t read_figure(const struct reading *reading, size_t number, enum figure figure)
{
    struct account *account = &ledger->accounts[number];

    if (figure == DISK_BYTES)
        return storage_used(account->owner);
    if (figure >= COUNTER_COUNT)
        return reading->figures[number][figure];

    LOCKED(&ledger->lock);
    uint64_t total =
        reading->before.accounts[number].ended[figure] + reading->figures[number][figure];
    return account->highest[figure] = MAX(account->highest[figure], total);
}

static void print_series(FILE *out, const struct reading *reading, enum figure figure, json_t *keys)
{
    metrics_print_head(out, series[figure].name, figure < COUNTER_COUNT ? "counter" : "gauge",
                       series[figure].help);
    for (size_t i = 0; i < json_array_size(keys); i++) {
        const char *id = json_get_string(json_array_get(keys, i), "id");
        size_t number = find_account(id);

        if (number < KEYS_MAX)
            fprintf(out, "%s{key=\"%s\",name=\"%s\"} %.15g\n", series[figure].name, id,
                    json_get_string(json_array_get(keys, i), "name"),
                    (double)read_figure(reading, number, figure) * series[figure].unit);
    }
}

int key_metrics_print(FILE *out, const struct key *reader)
{
    AUTO_JSON *keys =
        reader->admin ? keys_list(last_error()) : json_pack("[o]", key_describe(reader));
    AUTO_FREE struct reading *reading = calloc(1, sizeof *reading);
    AUTO_JSON *counted = json_object();

    if (!keys || !reading)
        return keys ? error_errno(last_error(), "cannot write the metrics") : -1;
    reading->counted = counted;
    copy_ledger(&reading->before);
    TRY(dayfly_list(count_sandbox, reading));
    TRY(dayfly_list_ended_after(reading->before.serial, count_sandbox, reading));
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        print_series(out, reading, figure, keys);
    return 0;
}
