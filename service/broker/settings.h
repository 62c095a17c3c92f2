/* The operator's settings. They are set once, before any worker starts. */
#pragma once

#include <stdbool.h>

#include "sandbox/dayfly.h"

#define SECRET_SIZE 32
#define NODE_NAME_SIZE 64

struct settings {
    const struct placement *placement;
    const char *const *aliases;                     /* "FROM=TO", ending with NULL; or NULL */
    const char *const *prepare;                     /* templates, ending with NULL */
    const char *public_url;                         /* may be empty */
    const char *preview_scheme, *preview_authority; /* the latter is empty if previews are off */
    bool no_id_previews;
    uint64_t closed_crossings; /* bits of enum crossing */
    const char *audit_path;
    uint64_t idle_ms, sandboxes_max, memory_reserve_mib;
    const dayfly_ceiling *ceiling;
    uint8_t secret[SECRET_SIZE];    /* signs the browser's URLs */
    char node_name[NODE_NAME_SIZE]; /* empty outside a cluster */
};

extern struct settings settings;
