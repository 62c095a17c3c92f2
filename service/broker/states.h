/* Opens the states that a call may name beside its own sandbox, wherever they are. */
#pragma once

#include "service/broker/call.h"

/* With a `sandbox` alone, this stands for that sandbox as it is now. */
struct state_name {
    const char *sandbox, *snapshot, *checkpoint;
    bool is_origin;
};

extern const struct field state_name_fields[];

#define AUTO_SNAPSHOT AUTO(snapshot_handle_close) dayfly_snapshot

static inline void snapshot_handle_close(dayfly_snapshot **snapshot)
{
    dayfly_snapshot_close(*snapshot);
}

static inline dayfly_snapshot *snapshot_handle_take(dayfly_snapshot **snapshot)
{
    dayfly_snapshot *taken = *snapshot;

    *snapshot = NULL;
    return taken;
}

/* Opens a state of the call's key. Another key's is reported as if it did not exist. */
dayfly_snapshot *state_open(struct call *call, struct state_name name);

/* Works like state_open, but asks no other node. Sets `*is_absent` if this host has no such sandbox
 * or snapshot. */
dayfly_snapshot *state_open_here(struct call *call, struct state_name name, bool *is_absent);
