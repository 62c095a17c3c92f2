/* Nomad, through the sidecar, and the nodes that it knows. Errors are the library's: last_error().
 */
#pragma once

#include <netinet/in.h>

#include "base/json.h"
#include "service/broker/settings.h"

#define NODES_MAX 512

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

/* Learns `settings.node_id` and `node_name`. */
int nomad_ask_self(void);

/* Those that run Dayfly, whether they are up or not. */
int nodes_list(struct nodes *nodes);
void nodes_free(struct nodes *nodes);
/* NULL if there is none. */
const struct node *nodes_find(const struct nodes *nodes, const char *id);
bool node_is_self(const struct node *node);
