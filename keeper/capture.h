/* Taking a snapshot of the running sandbox. The guest is paused only while the VMM saves its state,
 * changes the disk's top and takes a shadow of memory. A task then writes the layer of memory, and
 * perhaps stores it all. If it is to be stored, an earlier task has the guest sync its files. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "keeper/task.h"
#include "snapshot/stream.h"
#include "store/home.h"
#include "store/record.h"

enum purpose {
    FOR_FORK,        /* the answer is the snapshot */
    FOR_SNAPSHOT,    /* it is stored under a name */
    FOR_HIBERNATION, /* it is stored under the id, and the sandbox ends */
};

struct capture {
    struct task task;
    enum purpose purpose;
    char name[HOME_NAME_MAX + 1];
    int client; /* -1 for a hibernation that the keeper itself has begun */
    int store, pipe;
    int folder;             /* the sandbox's, opened anew so that a task does not hold its lock */
    struct record record;   /* of a sandbox that is being hibernated */
    struct landing landing; /* for the layer of memory */
    bool was_paused;
    uint64_t ttl_ms; /* that was left; it stands still during a hibernation */
    int64_t pause_ns;
    bool layer_lost; /* the last one, whose pages the next must have too */
};

/* Answers `client` when it is done. `store` and `name` are for a snapshot that is stored. Fails
 * with EINPROGRESS if the caller should try again. It borrows all that it is given. */
int capture_start(struct keeper *keeper, enum purpose purpose, int client, int store,
                  const char *name, struct error *err);

/* Stops a persistent sandbox that keeper_retire could not hibernate. */
void capture_fail_retirement(struct keeper *keeper, const struct error *failure);

bool capture_is_hibernating(const struct capture *capture);
