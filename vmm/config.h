/* The one description of a machine. The config file, the API and a snapshot all fill it. */
#pragma once

#include "base/json.h"
#include "base/macros.h"

#define VCPUS_MAX 32
#define MEMORY_MIB_MAX (1024 * KIB)
#define DRIVES_MAX 12
#define INTERFACES_MAX 3
#define BOOT_ARGS_MAX 2047
#define CONFIG_SIZE_MAX MIB

enum cache_type {
    CACHE_UNSAFE,
    CACHE_WRITEBACK,
};

enum io_engine {
    ENGINE_ASYNC,
    ENGINE_SYNC,
};

struct drive_config {
    const char *id;
    const char *path;
    json_t *layers;  /* paths, lowest first; may be NULL */
    const char *top; /* may be NULL */
    const char *partuuid;
    bool is_root, read_only;
    unsigned cache_type, io_engine;
};

struct interface_config {
    const char *id;
    const char *tap; /* its name, or a descriptor */
    const char *mac; /* may be NULL */
};

/* A path is NULL while its section is unset. All pointers borrow from `document`. */
struct config {
    json_t *document; /* in the shape of the config file */
    uint64_t vcpu_count, memory_mib;
    bool smt, track_dirty_pages;
    const char *kernel_path, *initrd_path, *boot_args;
    struct drive_config drives[DRIVES_MAX]; /* the root drive first */
    unsigned drive_count;
    struct interface_config interfaces[INTERFACES_MAX];
    unsigned interface_count;
    const char *vsock_path;
    uint64_t guest_cid;
    bool entropy;
    bool balloon, deflate_on_oom, free_page_reporting;
    uint64_t balloon_mib;
};

/* Each leaves `config` as it was if it fails. A zeroed config may be passed to all of them. */

/* Replaces the whole description. */
int config_load(struct config *config, json_t *document, struct error *err);
int config_parse(struct config *config, const void *text, size_t size, struct error *err);

enum config_change {
    CONFIG_REPLACE, /* create it, or replace it whole */
    CONFIG_MERGE,   /* replace only the fields that are given */
};

int config_change_section(struct config *config, const char *name, json_t *section,
                          enum config_change change, struct error *err);
/* The one to change is the one whose id is given. */
int config_change_drive(struct config *config, json_t *drive, enum config_change change,
                        struct error *err);
int config_change_interface(struct config *config, json_t *interface, enum config_change change,
                            struct error *err);

void config_free(struct config *config);

/* The description with the machine's size spelled out. The caller owns it. */
json_t *config_describe(const struct config *config);
