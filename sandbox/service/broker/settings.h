/* What the operator has chosen. It is set once, before any worker starts. */
#pragma once

#include "net/ceiling.h"

struct settings {
    const char *const *aliases;                     /* "FROM=TO", ending with NULL */
    const char *const *prepare;                     /* templates, ending with NULL */
    const char *public_url;                         /* may be empty */
    const char *preview_scheme, *preview_authority; /* the latter is empty if previews are off */
    const char *audit_path;
    uint64_t idle_ms, sandboxes_max, memory_reserve_mib;
    struct ceiling ceiling;
    uint8_t secret[32]; /* signs the browser's URLs */

    const char *nomad_url; /* NULL on a host that is on its own */
    const char *store_url; /* with no slash at its end; may be NULL */
    uint64_t peer_port;
    char node_id[37], node_name[64];
};

extern struct settings settings;
