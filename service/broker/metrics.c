#include "service/broker/metrics.h"

#include <inttypes.h>

#include "base/clock.h"
#include "service/broker/call.h"
#include "service/broker/key_metrics.h"
#include "service/broker/shared.h"

/* The upkeep counts its own work as operations too. */
#define OPERATIONS_MAX (OPERATION_COUNT + 8)

static const unsigned bounds_ms[] = {5, 10, 25, 50, 100, 250, 500, 1000, 5000, 30000};

struct tally {
    const char *operation;
    uint64_t results[1 + FAULT_END - FAULT_INVALID]; /* success first */
    uint64_t within[ARRAY_LEN(bounds_ms)], count;
    int64_t total_ns;
};

static struct {
    pthread_mutex_t lock;
    struct tally tallies[OPERATIONS_MAX];
} * records;

int metrics_open(struct error *err)
{
    return (records = shared_create(sizeof *records, err)) ? key_metrics_open(err) : -1;
}

void metrics_count(const struct audit_entry *entry)
{
    LOCKED(&records->lock);
    struct tally *tally = records->tallies;
    int64_t ns = clock_now() - entry->start;

    while (tally < records->tallies + OPERATIONS_MAX - 1 && tally->operation &&
           tally->operation != entry->operation)
        tally++;
    tally->operation = entry->operation;
    tally->results[entry->fault ? 1 + entry->fault - FAULT_INVALID : 0]++;
    tally->count++;
    tally->total_ns += ns;
    for (size_t i = 0; i < ARRAY_LEN(bounds_ms); i++)
        tally->within[i] += ns <= bounds_ms[i] * NS_PER_MS;
}

void metrics_print_head(FILE *out, const char *name, const char *type, const char *help)
{
    fprintf(out, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void print_results(FILE *out, const struct tally *tally)
{
    for (int i = 0; i < (int)ARRAY_LEN(tally->results); i++) {
        if (tally->results[i])
            fprintf(out, "dayfly_calls_total{operation=\"%s\",result=\"%s\"} %" PRIu64 "\n",
                    tally->operation, i ? fault_name(FAULT_INVALID + i - 1) : "ok",
                    tally->results[i]);
    }
}

static void print_durations(FILE *out, const struct tally *tally)
{
    const char *name = tally->operation;

    for (size_t i = 0; i < ARRAY_LEN(bounds_ms); i++)
        fprintf(out, "dayfly_call_seconds_bucket{operation=\"%s\",le=\"%g\"} %" PRIu64 "\n", name,
                bounds_ms[i] / 1e3, tally->within[i]);
    fprintf(out, "dayfly_call_seconds_bucket{operation=\"%s\",le=\"+Inf\"} %" PRIu64 "\n", name,
            tally->count);
    fprintf(out, "dayfly_call_seconds_sum{operation=\"%s\"} %.6f\n", name,
            (double)tally->total_ns / 1e9);
    fprintf(out, "dayfly_call_seconds_count{operation=\"%s\"} %" PRIu64 "\n", name, tally->count);
}

static void print_each(FILE *out, void (*print)(FILE *out, const struct tally *tally))
{
    LOCKED(&records->lock);

    for (size_t i = 0; i < OPERATIONS_MAX && records->tallies[i].operation; i++)
        print(out, &records->tallies[i]);
}

int call_metrics(struct call *call)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;

    TRY(usage_refresh());

    struct host_totals totals = usage_totals();
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return error_errno(last_error(), "cannot write the metrics");
    metrics_print_head(out, "dayfly_sandboxes", "gauge", "Sandboxes on the host.");
    fprintf(out,
            "dayfly_sandboxes{state=\"awake\"} %u\ndayfly_sandboxes{state=\"hibernated\"} %u\n",
            totals.awake, totals.hibernated);
    metrics_print_head(out, "dayfly_calls_in_flight", "gauge", "Calls and tunnels under way.");
    fprintf(out, "dayfly_calls_in_flight %u\n", totals.calls);
    metrics_print_head(out, "dayfly_calls_total", "counter", "Calls that have ended.");
    print_each(out, print_results);
    metrics_print_head(out, "dayfly_call_seconds", "histogram", "How long they took.");
    print_each(out, print_durations);

    int result = key_metrics_print(out, &call->key);
    fclose(out);
    return result < 0 ? -1 : call_send_data(call, text, size);
}
