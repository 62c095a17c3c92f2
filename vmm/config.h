/* The description of a machine. The config file, the API and a snapshot all fill this one
 * struct. */
#pragma once

#include "base/json.h"
#include "snapshot/cpu_level.h"
#include "virtio/limiter.h"

#define VCPUS_MAX 32
#define MEMORY_MIB_MAX (1024 * KIB)
#define DEVICES_MAX 18 /* all kinds together, since each needs an interrupt line */
#define ID_MAX 64
#define BOOT_ARGS_MAX 2047
#define CONFIG_SIZE_MAX MIB

enum cache_type {
    CACHE_UNSAFE,
    CACHE_WRITEBACK,
};

enum io_engine {
    ENGINE_SYNC,
    ENGINE_ASYNC,
};

enum page_size {
    PAGES_SMALL,
    PAGES_HUGE,
};

enum mmds_version {
    MMDS_V1,
    MMDS_V2,
};

/* The names of the values of the four enums above. Each list ends with NULL. */
extern const char *const cache_type_names[],
    *const io_engine_names[], *const page_size_names[], *const mmds_version_names[];

/* The JSON fields of struct bucket_options and of struct limiter_options. `limiter_fields` is in
 * the order of enum bucket_kind. */
extern const struct field bucket_fields[], limiter_fields[];

struct drive_config {
    const char *id;
    const char *path;
    json_t *layers;  /* paths, lowest first; may be NULL */
    const char *top; /* may be NULL */
    const char *partuuid;
    bool is_root, read_only;
    unsigned cache_type, io_engine;
    struct limiter_options limiter;
};

struct interface_config {
    const char *id;
    const char *tap; /* the tap's name, or a descriptor */
    const char *mac; /* may be NULL */
    uint64_t mtu;    /* may be 0 */
    struct limiter_options receive_limiter, transmit_limiter;
    bool has_mmds;
};

struct balloon_config {
    uint64_t mib, polling_seconds;
    bool deflate_on_oom, free_page_reporting;
};

struct mmds_config {
    json_t *interfaces; /* the interfaces' ids; NULL while the section is unset */
    unsigned version;
    const char *address_text;
    uint32_t address; /* in the network's byte order */
    bool imds_compat;
};

/* A path is NULL while its section is unset. All pointers borrow from `document`. */
struct config {
    json_t *document; /* in the format of the config file */
    uint64_t vcpu_count, memory_mib;
    bool smt, track_dirty_pages, split_windows;
    unsigned page_size, cpu_level;
    const char *kernel_path, *initrd_path, *boot_args;
    struct drive_config drives[DEVICES_MAX]; /* the root drive is first */
    unsigned drive_count;
    struct interface_config interfaces[DEVICES_MAX];
    unsigned interface_count;
    const char *vsock_path;
    const char *vsock_id; /* a label that old clients send */
    uint64_t guest_cid;
    bool has_entropy, has_balloon;
    struct limiter_options entropy_limiter;
    struct balloon_config balloon;
    struct mmds_config mmds;
};

/* A function that fails leaves `config` as it was. Every function accepts a zeroed config. */

/* Replaces the whole description. */
int config_load(struct config *config, json_t *document, struct error *err);
int config_parse(struct config *config, const void *text, size_t size, struct error *err);

/* Returns a copy that shares the same document, so that the caller can try a change on it. */
struct config config_copy(const struct config *config);
/* Frees `config`, moves `next` into it, and zeroes `next`. */
void config_move(struct config *config, struct config *next);
void config_free(struct config *config);

/* These return the index of the drive or interface that has the given id. */
int config_find_drive(const struct config *config, const char *id, struct error *err);
int config_find_interface(const struct config *config, const char *id, struct error *err);

/* The config_change functions are in config_change.c. */

enum config_change {
    CONFIG_REPLACE, /* create the section or item, or replace all of it */
    CONFIG_MERGE,   /* replace only the fields that are given */
};

int config_change_section(struct config *config, const char *name, json_t *section,
                          enum config_change change, struct error *err);
/* These change the drive or interface whose id is in the given object. */
int config_change_drive(struct config *config, json_t *drive, enum config_change change,
                        struct error *err);
int config_change_interface(struct config *config, json_t *interface, enum config_change change,
                            struct error *err);

/* Returns the description as JSON, with every default filled in. The caller owns the result. It is
 * in config_report.c. */
json_t *config_describe(const struct config *config);
json_t *config_describe_bucket(const struct bucket_options *bucket);
