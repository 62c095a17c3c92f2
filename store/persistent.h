/* The folder that keeps a persistent sandbox's disk, labels and policy while it has no snapshot.
 * See docs/formats.md.
 *
 * The sandbox's keeper holds a lock on the folder, and replaces it by one rename whenever the
 * policy or the disk's stack changes. With no keeper, the sandbox is stopped. */
#pragma once

#include "store/stored.h"

#define PERSISTENT_MANIFEST "sandbox.json"

/* What to store for a persistent sandbox. Everything in it is borrowed, and it must be possible to
 * link each file into the store. */
struct persistent_state {
    const char *id;
    uint64_t created, cold_boots;
    /* The sandbox's spec, policy and disk. The last files of the disk are the tops. */
    const struct snapshot *snapshot;
    /* The map of each top. There are two while the VMM changes from one top to the next. */
    struct fd_list maps;
    const struct record *record;
};

/* Creates or replaces the folder, durably. `*folder` is -1 or the current folder's descriptor, and
 * is replaced by a descriptor that holds the lock on the new folder. */
int persistent_publish(const struct persistent_state *state, int disks, int *folder,
                       struct error *err);

/* Marks file `number` of the disk as a finished layer, which a recovery must then leave alone. */
int persistent_seal(int folder, size_t number, struct error *err);

int persistent_read_manifest(struct manifest *manifest, int folder, struct error *err);

/* Returns the disk space that the layers use, in bytes. */
uint64_t persistent_measure(const struct manifest *manifest, int folder);

/* Opens a stopped sandbox's disk, after turning each top into a layer that holds everything the
 * guest had flushed. The caller holds the lock. `path` names the folder in error messages. */
int persistent_recover(struct snapshot *snapshot, const struct manifest *manifest, int folder,
                       const char *path, struct error *err);
