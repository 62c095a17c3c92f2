/* The file through which all keepers of a host find each other, whatever their DAYFLY_HOME.
 *
 * A keeper is on the roster while it holds a record lock whose offset encodes its VMM's pid. The
 * kernel names the holder of a lock and drops the lock when the holder dies, so there are no stale
 * entries to sweep. The file's content is one record that the keepers share. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

struct member {
    pid_t keeper, vmm;
    bool in_callers_cgroup;
};

struct roster {
    int fd;
    struct member self;
};

typedef void roster_visit_fn(void *context, const struct member *member);

/* Adds the calling keeper to the roster until it exits. `roster->fd` is -1 after a failure. */
int roster_join(struct roster *roster, pid_t vmm, bool in_callers_cgroup);

bool roster_has(const struct roster *roster, const struct member *member);

/* Visits the members whose `in_callers_cgroup` has that value, including this keeper. */
void roster_visit(const struct roster *roster, bool in_callers_cgroup, roster_visit_fn *visit,
                  void *context);

/* Reads the shared record, which is all zeros until it is first written. Unless the caller holds
 * the lock, the result may be torn and is only a hint. */
void roster_read(const struct roster *roster, void *record, size_t size);

/* Locks the shared record without waiting. False if another keeper has it. */
bool roster_try_lock(const struct roster *roster);

/* Writes the shared record and unlocks it. */
void roster_commit(const struct roster *roster, const void *record, size_t size);
