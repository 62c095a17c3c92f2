/* Watches the host's memory for all keepers, and chooses which sandbox must give its memory up.
 *
 * There is no daemon to do this. The state of the watch is the roster's shared record, and any
 * keeper that finds a check due makes it. That keeper then sleeps until the next check while the
 * others sleep longer, so one keeper does the work until it exits or is held up. */
#pragma once

#include <signal.h>

#include "jailer/shortage.h"
#include "keeper/roster.h"

/* Tells a keeper to read the shared record now. A process that does not expect it ignores it. */
#define MEMORY_WATCH_SIGNAL SIGURG

/* The time between checks during a shortage. */
#define MEMORY_WATCH_ALERT_MS 100

#define PASSED_OVER_MAX 8

/* The one sandbox that has been asked to leave. */
struct victim {
    struct member member; /* zeroed if there is none */
    enum shortage shortage;
    uint64_t bytes;
    int64_t chosen_at;
    bool accepted; /* set by its keeper */
};

/* A change of this layout needs a new version of the roster's file. */
struct memory_watch {
    int64_t next_check;
    uint64_t cap_bytes;
    enum shortage shortage;
    int64_t short_since; /* when the shortage began, or when the last victim left */
    struct victim victim;
    pid_t passed_over[PASSED_OVER_MAX]; /* keepers that were asked and have not left in time */
    struct paging_history paging;
};

bool memory_watch_is_due(const struct memory_watch *watch);

/* Measures the host's memory, applies the cap, and chooses a victim if one is needed. The caller
 * holds the roster's lock. Returns true if the keepers must be signalled after the commit. */
bool memory_watch_check(struct memory_watch *watch, const struct roster *roster);

/* Sends MEMORY_WATCH_SIGNAL to every other keeper. */
void memory_watch_signal_all(const struct roster *roster);
