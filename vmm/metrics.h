/* Writes metrics in Firecracker's format: one line of JSON every minute, and on request. */
#pragma once

#include "base/clock.h"
#include "vmm/machine.h"

struct metrics {
    int fd;         /* -1 until metrics are configured */
    int64_t due;    /* the time of the next write; NEVER before the first */
    bool torn;      /* whether the last line was only partly written */
    json_t *counts; /* counts that have no counter elsewhere, by group and name */
    json_t *values; /* values that a flush does not reset, by group and name */
};

#define METRICS_INIT           \
    {                          \
        .fd = -1, .due = NEVER \
    }

/* Applies the body of PUT /metrics. It fails if metrics are already configured. */
int metrics_configure(struct metrics *metrics, json_t *settings, struct error *err);
void metrics_close(struct metrics *metrics);

void metrics_count(struct metrics *metrics, const char *group, const char *name);
void metrics_set(struct metrics *metrics, const char *group, const char *name, int64_t value);

/* Writes one line and resets every counter to 0. Does nothing if metrics are not configured. */
int metrics_flush(struct metrics *metrics, struct machine *machine, struct error *err);

/* Returns a report with every group and name, and resets the machine's counters. It is in
 * metrics_report.c. */
json_t *metrics_take_report(struct machine *machine);
