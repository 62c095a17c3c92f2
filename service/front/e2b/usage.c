/* A sandbox's metrics and its log. Dayfly keeps no history of the first, and no times in the
 * second.
 */
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "base/utf8.h"
#include "service/front/e2b/handlers.h"

/* A sample stands for a period of this length. */
#define SAMPLE_SECONDS 5
#define LOG_LINES_DEFAULT 1000

static json_t *describe_sample(json_t *sandbox, uint64_t seconds)
{
    json_t *usage = json_object_get(sandbox, "usage");
    json_int_t cpus = MAX(json_get_integer(sandbox, "cpu"), 1);
    json_int_t age_ms = (json_int_t)clock_date_ms() - json_get_integer(sandbox, "created_ms");
    json_int_t shared = json_get_integer(usage, "shared_memory_bytes");
    double load = (double)json_get_integer(usage, "cpu_ms") / (double)(MAX(age_ms, 1) * cpus);

    return json_pack("{so sI sI sf sI sI sI sI sI}", "timestamp", e2b_time(seconds * 1000),
                     "timestampUnix", (json_int_t)seconds, "cpuCount", cpus, "cpuUsedPct",
                     100 * MIN(load, 1), "memUsed",
                     json_get_integer(usage, "memory_bytes") + shared, "memCache", shared,
                     "memTotal", json_get_integer(sandbox, "memory_mb") * (json_int_t)MIB,
                     "diskUsed", json_get_integer(usage, "disk_bytes"), "diskTotal",
                     json_get_integer(sandbox, "disk_mb") * (json_int_t)MIB);
}

int e2b_get_metrics(struct e2b_call *call)
{
    uint64_t range[2] = {0, UINT64_MAX}, now = clock_date();

    TRY(e2b_read_query(call,
                       FIELDS({"start", FIELD_NUMBER, 0, .max = INT64_MAX},
                              {"end", FIELD_NUMBER, sizeof *range, .max = INT64_MAX}),
                       range));

    AUTO_JSON *sandbox = e2b_ask(call, OP_INSPECT, json_object());
    if (!sandbox)
        return -1;

    json_t *samples = json_array();
    if (e2b_is_running(sandbox) && range[0] <= now && now - SAMPLE_SECONDS <= range[1])
        json_array_append_new(samples, describe_sample(sandbox, MAX(MIN(now, range[1]), range[0])));
    return e2b_respond(call, HTTP_STATUS_OK, samples);
}

struct log_filter {
    uint64_t limit;
    const char *search;
};

static const struct field log_fields[] = {
    {"limit", FIELD_NUMBER, offsetof(struct log_filter, limit), .max = INT32_MAX},
    {"search", FIELD_STRING, offsetof(struct log_filter, search), .max = KIB},
    {"start", FIELD_LEFT_OUT, .feature = "times in a sandbox's log"},
    {"cursor", FIELD_LEFT_OUT, .feature = "times in a sandbox's log"},
    {0},
};

static int receive_log(struct e2b_call *call, char **text)
{
    const struct link *link = &call->exchange->link;
    size_t size;

    TRY(e2b_begin(call, OP_LOGS, json_object()));

    FILE *stream = open_memstream(text, &size);
    int result = stream ? 0 : fault_no_memory(call->err);
    while (result == 0 && (result = e2b_await(call)) == 0 && link->kind == LINK_DATA)
        fwrite(link->data, 1, link->size, stream);
    return stream && fclose(stream) != 0 ? fault_no_memory(call->err) : result;
}

/* Returns the console's lines as entries, each with the time of the request. */
static json_t *read_entries(struct e2b_call *call)
{
    struct log_filter filter = {LOG_LINES_DEFAULT, ""};
    AUTO_JSON *time = e2b_time(clock_date_ms());
    AUTO_FREE char *text = NULL;

    if (e2b_read_query(call, log_fields, &filter) < 0 || receive_log(call, &text) < 0)
        return NULL;

    json_t *entries = json_array();
    for (char *line, *rest = text;
         json_array_size(entries) < filter.limit && (line = strsep(&rest, "\r\n"));) {
        text_make_printable(line, strlen(line));
        if (line[0] && strstr(line, filter.search))
            json_array_append_new(entries, json_pack("{sO so ss s{}}", "timestamp", time, "message",
                                                     utf8_string(line), "level", "info", "fields"));
    }
    return entries;
}

int e2b_get_log_entries(struct e2b_call *call)
{
    return e2b_respond(call, HTTP_STATUS_OK, json_pack("{so}", "logs", read_entries(call)));
}

int e2b_get_logs(struct e2b_call *call)
{
    json_t *entries = read_entries(call), *lines = json_array(), *entry;
    size_t index;

    json_array_foreach (entries, index, entry)
        json_array_append_new(lines,
                              json_pack("{sO sO}", "timestamp", json_object_get(entry, "timestamp"),
                                        "line", json_object_get(entry, "message")));
    return e2b_respond(call, HTTP_STATUS_OK,
                       json_pack("{so so}", "logs", lines, "logEntries", entries));
}
