/* What the operator has chosen. It is set once, before any worker starts. */
#pragma once

#include "net/ceiling.h"

#define SECRET_SIZE 32
#define NOMAD_ID_SIZE 37
#define NODE_NAME_SIZE 64

struct settings {
    const char *const *aliases;                     /* "FROM=TO", ending with NULL */
    const char *const *prepare;                     /* templates, ending with NULL */
    const char *public_url;                         /* may be empty */
    const char *preview_scheme, *preview_authority; /* the latter is empty if previews are off */
    bool no_id_previews;
    const char *audit_path;
    uint64_t idle_ms, sandboxes_max, memory_reserve_mib;
    struct ceiling ceiling;
    uint8_t secret[SECRET_SIZE]; /* signs the browser's URLs */

    const char *nomad_url; /* NULL on a host that is on its own */
    const char *store_url; /* with no slash at its end; may be NULL */
    uint64_t peer_port;
    bool allows_open_nomad;
    char node_id[NOMAD_ID_SIZE], node_name[NODE_NAME_SIZE];
    uint8_t id_key[SECRET_SIZE]; /* encrypts the ids in Nomad's jobs; all nodes have the same */
};

extern struct settings settings;
