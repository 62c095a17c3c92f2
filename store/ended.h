/* The records of sandboxes that have ended: one line of JSON each, in a log of bounded size and
 * age. See docs/formats.md. */
#pragma once

#include "base/json.h"

#define ENDED_KEPT_SECONDS 86400
/* The log is in segments of about this size. Beyond this many, the oldest go before their time. */
#define ENDED_SEGMENT_SIZE MIB
#define ENDED_SEGMENTS_MAX 64
/* How much of the console's end a record keeps. */
#define ENDED_CONSOLE_MAX (4 * KIB)

/* Puts the last lines of the console's log in `folder` into the record. */
void ended_take_console(json_t *record, int folder);

/* On a disk with no room at all, the record is lost. */
void ended_add(json_t *record);

typedef int ended_record_fn(void *context, json_t *record, struct error *err);

/* Visits the records of the last day, oldest first. Each has a "serial", which grows from one to
 * the next, and those up to `after` are skipped. So are those whose id does not start with
 * `prefix`. */
int ended_visit(int64_t after, const char *prefix, ended_record_fn *visit, void *context,
                struct error *err);

/* The record of the one sandbox whose id starts with `prefix`. NULL, with ENOENT, if there is none.
 */
json_t *ended_find(const char *prefix, struct error *err);

/* Adds when and why the sandbox ended to an error which says that it does not exist. */
void ended_explain(const char *prefix, struct error *err);
