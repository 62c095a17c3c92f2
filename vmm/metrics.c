#include "vmm/metrics.h"

#include <errno.h>
#include <string.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "vmm/logger.h"
#include "vmm/paths.h"

#define PERIOD_MS 60000

int metrics_configure(struct metrics *metrics, json_t *settings, struct error *err)
{
    static const struct field fields[] = {{"metrics_path", FIELD_STRING, 0, true, 1, PATH_MAX - 1},
                                          {0}};
    const char *path;

    TRY(json_read_fields(settings, fields, &path, err));
    if (metrics->fd >= 0)
        return error_set(err, EINVAL, "the metrics have their file already");
    TRY(metrics->fd = path_open_output(path, err));
    return 0;
}

void metrics_close(struct metrics *metrics)
{
    fd_close(&metrics->fd);
    json_decref(metrics->counts);
    json_decref(metrics->values);
    *metrics = (struct metrics)METRICS_INIT;
}

static void store(json_t **groups, const char *group, const char *name, int64_t value)
{
    if (!*groups)
        *groups = json_object();
    if (!json_object_get(*groups, group))
        json_object_set_new(*groups, group, json_object());
    json_object_set_new(json_object_get(*groups, group), name, json_integer(value));
}

void metrics_count(struct metrics *metrics, const char *group, const char *name)
{
    json_t *before = json_object_get(json_object_get(metrics->counts, group), name);

    store(&metrics->counts, group, name, json_integer_value(before) + 1);
}

void metrics_set(struct metrics *metrics, const char *group, const char *name, int64_t value)
{
    store(&metrics->values, group, name, value);
}

/* A nearly full FIFO accepts only part of a line. The next write then begins with a newline. */
static int write_line(struct metrics *metrics, char *text, struct error *err)
{
    struct iovec parts[] = {{"\n", metrics->torn}, {text, strlen(text)}, {"\n", 1}};
    ssize_t written = writev(metrics->fd, parts, ARRAY_LEN(parts));

    if (written < 0)
        return error_errno(err, "cannot write the metrics");
    metrics->torn = (size_t)written < parts[0].iov_len + parts[1].iov_len + 1;
    return metrics->torn ? error_set(err, EAGAIN, "cannot write all of the metrics") : 0;
}

int metrics_flush(struct metrics *metrics, struct machine *machine, struct error *err)
{
    if (metrics->fd < 0)
        return 0;
    metrics->due = deadline_in_ms(PERIOD_MS);
    store(&metrics->counts, "logger", "missed_log_count", (int64_t)logger_take_missed());

    AUTO_JSON *report = metrics_take_report(machine);
    json_object_update_recursive(report, metrics->counts);
    json_object_update_recursive(report, metrics->values);
    json_object_clear(metrics->counts);

    AUTO_FREE char *text = json_dumps(report, JSON_COMPACT);
    if (!text)
        return error_set(err, ENOMEM, "out of memory");
    if (write_line(metrics, text, err) == 0)
        return 0;
    metrics_count(metrics, "logger", "missed_metrics_count");
    return -1;
}
