/* Calls Nomad's API through the sidecar, and lists the cluster's nodes. These functions report
 * failures in last_error(). */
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
    struct dayfly_transfer_options templates; /* for pushing and pulling templates */
    /* The options for moving a fork's snapshot, which is encrypted and keeps its egress policy. */
    struct dayfly_transfer_options loans;
};

extern struct cluster cluster;

struct node {
    char id[NOMAD_ID_SIZE], name[NODE_NAME_SIZE], address[INET6_ADDRSTRLEN];
    bool up;
};

/* A list of nodes. It is safe to free a zeroed list. */
struct nodes {
    struct node *each;
    size_t count;
};

/* Sends a request to Nomad, and releases `body`, which may be NULL. The path follows "/v1/", and is
 * not escaped. Returns the answer, JSON's null if the answer is empty, or NULL on failure. Nomad's
 * 404 becomes FAULT_NOT_FOUND. */
json_t *nomad_call(const char *method, json_t *body, const char *format, ...) PRINTF_LIKE(3, 4);

/* Releases an answer whose contents do not matter. Returns -1 if it is NULL, and otherwise 0. */
int nomad_done(json_t *answer);

/* Returns a string member of an answer, or "" if it is absent or is not a string. */
const char *nomad_text(json_t *object, const char *key);

/* Learns this node's id and name, and the cluster's keys. */
int nomad_ask_self(void);

/* Lists the nodes that run Dayfly, whether they are up or not. */
int nodes_list(struct nodes *nodes);
void nodes_free(struct nodes *nodes);
/* Returns the node with that id, or NULL. */
const struct node *nodes_find(const struct nodes *nodes, const char *id);
bool node_is_self(const struct node *node);
