/* A snapshot as a folder: a named one, or a hibernated sandbox. See docs/formats.md.
 *
 * The folder comes and goes by one rename, from and to HOME_DISKS, where a sweep finds whatever a
 * crash has left. No file in it is ever rewritten. */
#pragma once

#include "sandbox/home.h"
#include "sandbox/snapshot/snapshot.h"

#define STORED_VERSION 1
#define STORED_MANIFEST "snapshot.json"

/* Its pointers borrow from `document`. A zeroed one can be freed. */
struct manifest {
    json_t *document;
    uint64_t version;
    const char *template_name;
    uint64_t cpus, memory_mib, disk_mib;
    json_t *labels, *policy;
    const char *source;      /* the id of the sandbox that it is of */
    uint64_t created, taken; /* that sandbox and this snapshot, in seconds since 1970 */
    uint64_t ttl_ms;         /* that it had left; 0 for no limit */
    uint64_t layer_bytes;
    const char *state;     /* a digest */
    json_t *memory, *disk; /* a digest for each file */
};

int manifest_read(struct manifest *manifest, int folder, struct error *err);
void manifest_free(struct manifest *manifest);

/* Opens and checks each file. Errors call the folder `path`. */
int stored_open(struct snapshot *snapshot, const struct manifest *manifest, int folder,
                const char *path, struct error *err);

/* The same for the folder `name` in a store. ENOENT if there is none. */
int stored_find(struct snapshot *snapshot, struct manifest *manifest, enum home_folder store,
                const char *name, struct error *err);

struct file_name {
    char text[32];
};

struct file_name stored_name_in_stack(const char *stack, size_t number);

/* Returns its manifest, or NULL. `history` has that one's source, created and ttl_ms. */
json_t *stored_describe(const struct snapshot *snapshot, json_t *history, struct error *err);

/* Gives a draft that has been synced its name, durably. EEXIST if the name is taken. */
int stored_move_in(int disks, const char *draft, int store, const char *name, struct error *err);

/* Links the snapshot's files into a draft, and moves that in. */
int stored_publish(const struct snapshot *snapshot, json_t *history, int disks, int store,
                   const char *name, struct error *err);

/* Removes the folder, durably. ENOENT if there is none. */
int stored_remove(int disks, int store, const char *name, struct error *err);
