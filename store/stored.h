/* A snapshot as a folder: a named one, or a hibernated sandbox. See docs/formats.md.
 *
 * The folder comes and goes by one rename, from and to HOME_DISKS, where a sweep finds whatever a
 * crash has left. No file in it is ever rewritten. */
#pragma once

#include "store/home.h"
#include "store/record.h"
#include "store/registry.h"
#include "store/snapshot.h"

#define STORED_VERSION 1
#define STORED_MANIFEST "snapshot.json"

/* Its pointers borrow from `document`. A zeroed one can be freed. */
struct manifest {
    json_t *document;
    uint64_t version;
    struct sandbox_spec spec;
    json_t *policy;
    const char *source;      /* the id of the sandbox that it is of */
    uint64_t created, taken; /* that sandbox and this snapshot, in seconds since 1970 */
    uint64_t ttl_ms;         /* that it had left; 0 for no limit */
    uint64_t quota_spent;    /* of its egress quota */
    uint64_t layer_bytes;
    const char *state;               /* a digest */
    json_t *memory, *disk;           /* a digest for each file */
    uint64_t disk_files, cold_boots; /* in a persistent sandbox's, which has no digests */
};

int manifest_read(struct manifest *manifest, int folder, struct error *err);
/* Reads the file `name`: the keys that every manifest has, and then those of `fields`. */
int manifest_read_as(struct manifest *manifest, int folder, const char *name,
                     const struct field *fields, struct error *err);
void manifest_free(struct manifest *manifest);

/* Returns the keys that every manifest has: the version, the spec and the policy. */
json_t *manifest_describe(const struct snapshot *snapshot);
/* Gives the snapshot the manifest's spec and policy. */
void manifest_apply(const struct manifest *manifest, struct snapshot *snapshot);

/* Writes a new file into a draft, and syncs both. */
int manifest_write(json_t *document, int draft, const char *name, struct error *err);

/* Opens a file of the folder for reading. One that is missing is EBADMSG. */
int stored_open_file(int folder, const char *path, const char *name, struct error *err);

enum stored_part {
    STORED_WHOLE,
    STORED_DISK, /* which is all that a cold boot needs */
};

/* Opens that part's files, and checks them against their digests. Errors call the folder `path`. */
int stored_open(struct snapshot *snapshot, const struct manifest *manifest, int folder,
                const char *path, enum stored_part part, struct error *err);

struct file_name {
    char text[32];
};

struct file_name stored_name_in_stack(const char *stack, size_t number);

/* The sandbox that a snapshot was taken of. */
struct origin {
    const char *id;
    uint64_t created; /* in seconds since 1970 */
    uint64_t ttl_ms;  /* that it had left; 0 for no limit */
};

/* Returns the snapshot's manifest, or NULL. */
json_t *stored_describe(const struct snapshot *snapshot, struct origin origin, struct error *err);

/* Gives a draft that has been synced its name, durably. EEXIST if the name is taken. */
int stored_move_in(const struct draft_folder *draft, int store, const char *name,
                   struct error *err);

/* Links a file into a draft, and syncs the file. */
int stored_link(int fd, int draft, const char *name, struct error *err);

/* It only borrows. */
struct stored_contents {
    const struct snapshot *snapshot;
    struct origin origin;
    const struct record *record; /* of a hibernated sandbox; or NULL */
    int logs;                    /* with a record, the folder that has the sandbox's logs */
};

/* Links the snapshot's files into a draft, and moves that in. */
int stored_publish(const struct stored_contents *contents, int disks, int store, const char *name,
                   struct error *err);

/* Removes the folder, durably. ENOENT if there is none. */
int stored_remove(int disks, int store, const char *name, struct error *err);

/* Removes a sandbox's folder from that store, if it has one there. */
int stored_discard(enum home_folder store, const char *id, struct error *err);
