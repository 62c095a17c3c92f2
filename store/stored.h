/* A snapshot stored as a folder: a named snapshot or a hibernated sandbox. See docs/formats.md.
 *
 * A single rename from HOME_DISKS publishes the folder, and a rename back removes it. A sweep of
 * HOME_DISKS cleans up whatever a crash has left. No file in the folder is ever rewritten. */
#pragma once

#include "store/home.h"
#include "store/record.h"
#include "store/registry.h"
#include "store/snapshot.h"

#define STORED_VERSION 1
#define STORED_MANIFEST "snapshot.json"

/* A parsed manifest. Its pointers borrow from `document`. A zeroed struct is safe to free. */
struct manifest {
    json_t *document;
    uint64_t version;
    struct sandbox_spec spec;
    json_t *policy;
    const char *source;      /* the id of the sandbox that the snapshot was taken of */
    uint64_t created, taken; /* of the sandbox and of the snapshot, in seconds since 1970 */
    uint64_t ttl_ms;         /* the TTL that the sandbox had left; 0 for no limit */
    uint64_t quota_spent;    /* how much of its egress quota the sandbox had used */
    uint64_t layer_bytes;
    const char *state;     /* the digest of the state file */
    json_t *memory, *disk; /* a digest for each file */
    /* only in a persistent sandbox's manifest, which has no digests */
    uint64_t disk_files, cold_boots;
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

/* Opens a file of the folder for reading. Fails with EBADMSG if it is missing. */
int stored_open_file(int folder, const char *path, const char *name, struct error *err);

enum stored_part {
    STORED_WHOLE,
    STORED_DISK, /* only the disk, which is all that a cold boot needs */
};

/* Opens the files that `part` selects, and checks them against their digests. `path` names the
 * folder in error messages. */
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
    uint64_t ttl_ms;  /* the TTL that the sandbox had left; 0 for no limit */
};

/* Returns the snapshot's manifest, or NULL. */
json_t *stored_describe(const struct snapshot *snapshot, struct origin origin, struct error *err);

/* Renames a synced draft to `name` in `store`, durably. Fails with EEXIST if the name is taken. */
int stored_move_in(const struct draft_folder *draft, int store, const char *name,
                   struct error *err);

/* Links a file into a draft, and syncs the file. */
int stored_link(int fd, int draft, const char *name, struct error *err);

/* What stored_publish stores. Everything in it is borrowed. */
struct stored_contents {
    const struct snapshot *snapshot;
    struct origin origin;
    const struct record *record; /* the record of a hibernated sandbox, or NULL */
    int logs;                    /* with a record, the folder that has the sandbox's logs */
};

/* Links the snapshot's files into a draft, and renames the draft to `name` in `store`. */
int stored_publish(const struct stored_contents *contents, int disks, int store, const char *name,
                   struct error *err);

/* Removes the folder, durably. Fails with ENOENT if there is none. */
int stored_remove(int disks, int store, const char *name, struct error *err);

/* Removes a sandbox's folder from that store, if it has one there. */
int stored_discard(enum home_folder store, const char *id, struct error *err);
