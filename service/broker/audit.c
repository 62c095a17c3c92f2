#include "service/broker/audit.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "service/broker/call.h"
#include "service/broker/shared.h"

#define OPERATIONS_MAX 64
#define AUDIT_SIZE_MAX (64 * MIB)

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

static int open_audit_log(void)
{
    return open(settings.audit_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
}

int audit_open(struct error *err)
{
    AUTO_CLOSE int fd = open_audit_log();

    if (fd < 0)
        return error_errno(err, "cannot open the audit log %s", settings.audit_path);
    return (records = shared_create(sizeof *records, err)) ? 0 : -1;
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

/* The log's size is bounded, because callers without an API key can add lines to it. */
static void rotate_audit_log(void)
{
    LOCKED(&records->lock);
    char older[PATH_MAX];
    struct stat info;

    if (stat(settings.audit_path, &info) == 0 && S_ISREG(info.st_mode) &&
        (uint64_t)info.st_size > AUDIT_SIZE_MAX &&
        text_format(older, sizeof older, "%s.1", settings.audit_path))
        rename(settings.audit_path, older);
}

void audit_write(const struct audit_entry *entry)
{
    AUTO_JSON *line =
        json_pack("{so ss ss ss ss% ss sI}", "time", describe_time(clock_date()), "peer",
                  entry->peer, "key", entry->key, "operation", entry->operation, "sandbox",
                  entry->sandbox, strnlen(entry->sandbox, LOGGED_ID_LENGTH), "result",
                  entry->fault ? fault_name(entry->fault) : "ok", "duration_ms",
                  (json_int_t)((clock_now() - entry->start) / NS_PER_MS));
    const struct dayfly_info *ended = entry->ended;
    char text[2 * KIB];

    if (ended)
        json_object_update_new(line, json_pack("{so si ss so}", "time", describe_time(ended->ended),
                                               "duration_ms", 0, "cause", ended->cause, "usage",
                                               describe_usage(ended)));

    size_t size = json_dumpb(line, text, sizeof text - 1, JSON_COMPACT);

    size = MIN(size, sizeof text - 1);
    text[size++] = '\n';
    rotate_audit_log();

    AUTO_CLOSE int fd = open_audit_log();
    if (io_write(fd, text, size) < 0)
        log_error("cannot write the audit log %s", settings.audit_path);
}

static void print_head(FILE *out, const char *name, const char *type, const char *help)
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
    print_head(out, "dayfly_sandboxes", "gauge", "Sandboxes on the host.");
    fprintf(out,
            "dayfly_sandboxes{state=\"awake\"} %u\ndayfly_sandboxes{state=\"hibernated\"} %u\n",
            totals.awake, totals.hibernated);
    print_head(out, "dayfly_calls_in_flight", "gauge", "Calls and tunnels under way.");
    fprintf(out, "dayfly_calls_in_flight %u\n", totals.calls);
    print_head(out, "dayfly_calls_total", "counter", "Calls that have ended.");
    print_each(out, print_results);
    print_head(out, "dayfly_call_seconds", "histogram", "How long they took.");
    print_each(out, print_durations);
    fclose(out);
    return call_send_data(call, text, size);
}
