/* The folder that keeps a persistent sandbox's disk, labels and policy while it has no snapshot.
 * See docs/formats.md.
 *
 * The sandbox's keeper holds a lock on the folder, and replaces it by one rename whenever the
 * policy or the disk's stack changes. With no keeper, the sandbox is stopped. */
#pragma once

#include "store/stored.h"

#define PERSISTENT_MANIFEST "sandbox.json"

/* It only borrows. Every file must be one that can be linked into the store. */
struct persistent_state {
    const char *id;
    uint64_t created, cold_boots;
    /* Its spec, its policy and its disk, whose last files are the tops. */
    const struct snapshot *snapshot;
    /* One for each top. There are two while the VMM changes from one top to the next. */
    struct fd_list maps;
    const struct record *record;
};

/* Makes the folder or replaces it, durably. `*folder` is -1 or the present one, and becomes the
 * descriptor that holds the lock on the new one. */
int persistent_publish(const struct persistent_state *state, int disks, int *folder,
                       struct error *err);

/* Marks file `number` of the disk as a finished layer, which a recovery must then leave alone. */
int persistent_seal(int folder, size_t number, struct error *err);

int persistent_read_manifest(struct manifest *manifest, int folder, struct error *err);

/* The room that the layers take. */
uint64_t persistent_measure(const struct manifest *manifest, int folder);

/* Opens a stopped sandbox's disk, after turning each top into a layer of all that its guest had
 * flushed. The caller holds the lock. Errors call the folder `path`. */
int persistent_recover(struct snapshot *snapshot, const struct manifest *manifest, int folder,
                       const char *path, struct error *err);
