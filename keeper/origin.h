/* The snapshot that a sandbox started from, which a diff compares it with.
 *
 * Its files are the first ones of the keeper's stacks, so keeping it costs a create next to
 * nothing. It gets descriptors of its own only when those stacks are about to lose a file. */
#pragma once

#include "store/snapshot.h"

struct keeper;

struct sandbox_origin {
    struct snapshot files; /* its `state` is -1 if the keeper has no origin */
    bool owns_stacks;
};

/* Call it before the VMM takes the state. A keeper that wakes or boots a guest has no origin. */
void origin_note(struct keeper *keeper);

/* Call it before closing any file of the keeper's stacks. */
void origin_separate(struct keeper *keeper);

void origin_drop(struct keeper *keeper);

/* Sends the origin to a client. Fails with ENOENT if there is none. */
int origin_send(struct keeper *keeper, int client, struct error *err);

/* Appends the descriptors that origin_store needs. */
void origin_list_files(const struct keeper *keeper, struct fd_list *files);

/* Stores the origin beside the checkpoints, unless it is there. It runs in a task. */
int origin_store(struct keeper *keeper, struct error *err);
