/* A sandbox's spec is its template, its size and its labels. A fork or a snapshot inherits it. */
#pragma once

#include "base/json.h"
#include "store/home.h"
#include "store/registry.h"

#define SPEC_CPUS_MAX 32
#define SPEC_MEMORY_MIB_MIN 128
#define SPEC_DISK_MIB_MIN 16
#define SPEC_MEMORY_MIB_MAX (1024 * KIB)
#define SPEC_DISK_MIB_MAX (1024 * KIB)

/* Labels whose keys start with this belong to the service. */
#define LABEL_PREFIX "dayfly/"
#define OWNER_LABEL LABEL_PREFIX "owner"
#define LABEL_KEY_MAX 63

/* Where a sandbox comes from. No copy inherits it. A member is empty or 0 if it does not apply. */
struct lineage {
    struct sandbox_id parent;         /* the sandbox that it is a fork of */
    struct sandbox_id fork;           /* a random id, which the children of one fork share */
    char snapshot[HOME_NAME_MAX + 1]; /* the snapshot that it was created from */
    uint64_t promoted; /* when it was kept from its siblings' clean-ups, in seconds since 1970 */
};

extern const struct field lineage_fields[];

/* What a keeper does when the TTL runs out. */
enum on_ttl {
    ON_TTL_END,
    ON_TTL_HIBERNATE,
    ON_TTL_STOP, /* it hibernates, and its next wake is cold */
};

extern const char *const on_ttl_names[];

enum next_wake {
    NEXT_WAKE_WARM,
    NEXT_WAKE_COLD,
};

/* How a sandbox's life has begun, and how it goes on. A fork inherits `on_ttl`, and a snapshot
 * nothing. A member that is 0 is not stored. */
struct lifecycle {
    uint64_t created_ms; /* since 1970 */
    unsigned on_ttl;
    unsigned next_wake; /* of a hibernated sandbox */
};

extern const struct field lifecycle_fields[];

struct sandbox_spec {
    char template_name[HOME_NAME_MAX + 1];
    uint64_t cpus, memory_mib, disk_mib;
    json_t *labels; /* an object of strings, which the struct that holds the spec owns or borrows */
    struct lineage lineage;
    struct lifecycle lifecycle;
};

/* The spec's keys in a manifest, and in the messages between the library and a keeper. */
extern const struct field spec_fields[];

/* A size that a caller asks for. A member that is zero asks for no change. */
struct size {
    uint64_t cpus, memory_mib, disk_mib;
};

int size_check(struct size size, struct error *err);

/* Gives the spec that size. Returns true if it had another. */
bool spec_resize(struct sandbox_spec *spec, struct size size);

struct size_name {
    char text[32];
};

/* Returns the spec's size as a file's name: CPUS-MEMORY-DISK. */
struct size_name spec_size_name(const struct sandbox_spec *spec);

int label_check(const char *key, const char *value, struct error *err);
int labels_check_count(json_t *labels, struct error *err);
