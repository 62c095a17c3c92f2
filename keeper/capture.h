/* Takes a snapshot of the running sandbox. The guest is paused only while the VMM saves its state,
 * starts a new top for the disk and forks a shadow process that holds the memory. A task then
 * writes the memory layer. If the snapshot goes into the store, that task also stores it, and an
 * earlier task asks the guest to sync its files. If it is for children, the task answers the client
 * itself, before the layer is complete; see layer_writer.h. */
#pragma once

#include <stdbool.h>

#include "base/json.h"
#include "keeper/task.h"
#include "snapshot/stream.h"
#include "store/home.h"
#include "store/record.h"

enum purpose {
    FOR_CLIENT,      /* the client receives the snapshot's descriptors */
    FOR_CHILDREN,    /* it receives them as soon as sandboxes can start from them */
    FOR_SNAPSHOT,    /* the snapshot is stored under a name */
    FOR_CHECKPOINT,  /* it is stored among the checkpoints, after the client has been answered */
    FOR_HIBERNATION, /* the snapshot is stored under the sandbox's id, and the sandbox ends */
};

struct capture {
    struct task task;
    enum purpose purpose;
    char name[HOME_NAME_MAX + 1];
    struct lineage lineage;   /* the one that the snapshot gets */
    enum next_wake next_wake; /* of a hibernation */
    int client; /* -1 once it has been answered, or for a hibernation that the keeper has begun */
    int store, pipe;
    int writer, writers_end; /* the two ends of the socket of layer_writer.h */
    /* The sandbox's folder, opened again so that a task does not hold the lock on it. */
    int folder;
    struct record record;                 /* the record to store with a hibernation */
    struct layer_destination destination; /* the files that receive the memory layer */
    bool was_paused;
    uint64_t ttl_ms; /* the TTL that was left, which does not run during a hibernation */
    int64_t pause_ns;
    /* The last memory layer was not completed, so the next one must include its pages. */
    bool layer_lost;
};

/* Starts a capture, and answers `client` when it is done. `store` and `name` say where to store the
 * snapshot, if it is to be stored. Fails with EINPROGRESS if the caller should try again. The
 * caller keeps its descriptors. */
int capture_start(struct keeper *keeper, enum purpose purpose, int client, int store,
                  const char *name, struct error *err);

/* Fails with EINPROGRESS while a layer of the sandbox is being written. */
int capture_check_idle(struct keeper *keeper, struct error *err);

/* Stops a persistent sandbox that keeper_retire could not hibernate. */
void capture_fail_retirement(struct keeper *keeper, const struct error *failure);

/* Waits for a layer that children may be running on. Call it before the keeper exits, and after
 * killing the VMM, so that a stream that is still being sent ends. */
void capture_finish_for_children(struct keeper *keeper);

bool capture_is_hibernating(const struct capture *capture);

/* Works like capture_start, for a hibernation. */
int capture_hibernate(struct keeper *keeper, int client, int store, enum next_wake next_wake,
                      struct error *err);
