/* Nomad, through the sidecar, and the nodes that it knows. Errors are the library's: last_error().
 */
#pragma once

#include <netinet/in.h>

#include "base/json.h"
#include "service/broker/settings.h"

#define NODES_MAX 512
#define NOMAD_ID_SIZE 37

/* The settings of a node. They are set once, before any worker starts. */
struct cluster {
    const char *nomad_url;
    const char *store_url; /* with no slash at its end; may be NULL */
    uint64_t peer_port;
    bool allows_open_nomad;
    char node_id[NOMAD_ID_SIZE];
    uint8_t id_key[SECRET_SIZE]; /* encrypts the ids in Nomad's jobs; all nodes have the same */
    struct dayfly_transfer_options templates; /* how those move */
    struct dayfly_transfer_options loans;     /* how forks move: encrypted, and with their policy */
};

extern struct cluster cluster;

struct node {
    char id[NOMAD_ID_SIZE], name[NODE_NAME_SIZE], address[INET6_ADDRSTRLEN];
    bool up;
};

/* A zeroed one can be freed. */
struct nodes {
    struct node *each;
    size_t count;
};

/* Takes `body` over, which may be NULL. The path follows "/v1/", and is sent as it is. Returns the
 * answer, which is JSON's null if there is none; or NULL. Nomad's 404 is FAULT_NOT_FOUND. */
json_t *nomad_call(const char *method, json_t *body, const char *format, ...) PRINTF_LIKE(3, 4);

/* For a call whose answer does not matter: takes it over, and returns 0 or -1. */
int nomad_done(json_t *answer);

/* A member of an answer; empty if it is absent or is not text. */
const char *nomad_text(json_t *object, const char *key);

/* Learns this node's id and name, and the cluster's keys. */
int nomad_ask_self(void);

/* Those that run Dayfly, whether they are up or not. */
int nodes_list(struct nodes *nodes);
void nodes_free(struct nodes *nodes);
/* NULL if there is none. */
const struct node *nodes_find(const struct nodes *nodes, const char *id);
bool node_is_self(const struct node *node);
