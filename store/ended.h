/* The records of sandboxes that have ended: one line of JSON each, in a log of bounded size and
 * age. See docs/formats.md. */
#pragma once

#include "store/record.h"

#define ENDED_KEPT_SECONDS 86400
/* The log is split into segments of about this size. If there are more than the maximum, the oldest
 * are removed before they expire. */
#define ENDED_SEGMENT_SIZE MIB
#define ENDED_SEGMENTS_MAX 64

struct console_tail {
    char text[RECORD_CONSOLE_MAX + 1];
};

/* Returns the last lines of the console's log in `folder`, as plain text. */
struct console_tail ended_read_console(int folder);

/* Appends the record to the log. If the disk is completely full, the record is lost. */
void ended_add(struct record record, const char *console);

typedef int ended_record_fn(void *context, const struct record *record, struct error *err);

/* Visits the records of the last day, oldest first. Their serials grow from one to the next. It
 * skips those whose serial is not above `after`, or whose id does not start with `prefix`. */
int ended_visit(uint64_t after, const char *prefix, ended_record_fn *visit, void *context,
                struct error *err);

/* Finds the record of the one sandbox whose id starts with `prefix`. ENOENT if there is none. */
int ended_find(struct record *record, const char *prefix, struct error *err);

/* If the sandbox has ended, appends the cause to an error which says that it does not exist. */
void ended_explain(const char *prefix, struct error *err);
