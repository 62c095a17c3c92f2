/* Metrics as Firecracker writes them: one line of JSON each minute, and on request. */
#pragma once

#include "base/clock.h"
#include "vmm/machine.h"

struct metrics {
    int fd;         /* -1 until they are set up */
    int64_t due;    /* NEVER until they have been written once */
    bool torn;      /* the last line went out only in part */
    json_t *counts; /* by group and name: what has no counter of its own */
    json_t *values; /* the same, for what a flush leaves as it is */
};

#define METRICS_INIT           \
    {                          \
        .fd = -1, .due = NEVER \
    }

/* Takes the body of PUT /metrics, once. */
int metrics_configure(struct metrics *metrics, json_t *settings, struct error *err);
void metrics_close(struct metrics *metrics);

void metrics_count(struct metrics *metrics, const char *group, const char *name);
void metrics_set(struct metrics *metrics, const char *group, const char *name, int64_t value);

/* Writes a line, if they are set up, and starts every counter from 0 again. */
int metrics_flush(struct metrics *metrics, struct machine *machine, struct error *err);

/* In metrics_report.c. Every group and name, with the machine's counts, which it takes. */
json_t *metrics_take_report(struct machine *machine);
