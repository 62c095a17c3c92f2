/* What the sandbox has used in its whole life, under this keeper and earlier ones, and the record
 * that carries those totals on. See store/record.h. */
#pragma once

#include "base/loop.h"
#include "store/record.h"

struct keeper;

struct usage {
    struct usage_totals earlier; /* the totals under earlier keepers */
    struct usage_totals own;     /* the totals under this keeper, as last measured */
    uint64_t cold_boots;
    uint64_t quota_from;      /* the sandbox's total traffic when its egress quota was set */
    uint64_t quota_inherited; /* what the snapshot's source had spent of that quota */
    char last_cause[400];     /* the cause of the last hibernation or stop */
    uint64_t last_ended;      /* the time of that stop, in seconds since 1970 */
    struct alarm checkpoint;
};

/* For a wake, takes the record and the logs over from the store. Call it before the logs start. */
void usage_inherit(struct keeper *keeper);

/* Starts counting traffic against the egress quota. Call it when a sandbox that had no quota gets
 * one. */
void usage_begin_quota(struct keeper *keeper);

/* How much of the egress quota the sandbox and its sources have spent; 0 if it has no quota. It is
 * measured at the tap, which outlives any gateway, so it includes the packets' headers. */
uint64_t usage_quota_spent(struct keeper *keeper);

/* Measures the sandbox, and returns its record, which borrows from the keeper. */
struct record usage_describe(struct keeper *keeper);

/* Returns the record as it would be if the machine stopped now, for that cause. */
struct record usage_make_record(struct keeper *keeper, const char *cause);

/* Writes the record where it is found if this keeper or the host dies, and does so again every
 * minute. */
void usage_checkpoint(struct keeper *keeper);

/* Schedules the first checkpoint after a short delay, so that the briefest sandboxes do not pay for
 * one. */
void usage_schedule_checkpoint(struct keeper *keeper);

/* Records the VMM's final CPU time and peak memory. Call it just before the VMM is reaped, since
 * the kernel then drops those figures. */
void usage_note_exit(struct keeper *keeper);
