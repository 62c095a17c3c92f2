/* Calls to the brokers of other nodes. They go as from a front: see service/wire/link.h. But the
 * CALL has the caller's key in place of its secret, and may have berths. After the ACCEPT of one
 * that has, an ITEM says where its snapshot is. After a SOCKET the link itself is the tunnel. */
#pragma once

#include "service/broker/placement.h"
#include "service/nomad/nomad.h"

struct peer {
    struct node node;
    struct link link;
    bool has_berths;
};

#define PEER_INIT         \
    {                     \
        .link = LINK_INIT \
    }

/* Starts a call for the caller of `call`, and does not wait. Takes `berths` over, which is a list
 * of ids or NULL. */
int peer_open(struct peer *peer, const struct node *node, const struct call *call,
              enum operation_id operation, const char *id, json_t *berths);
void peer_close(struct peer *peer);

/* Waits until the call has been let in. FAULT_UNREACHABLE says that the node has done nothing. */
int peer_await_entry(struct peer *peer);

/* `source` is the URL of a snapshot, or NULL. */
int peer_send_body(struct peer *peer, json_t *body, const char *source);

/* Passes what the node sends on to the caller. `*result` is what it ends with, and may stay NULL.
 */
int peer_relay(struct peer *peer, struct call *call, json_t **result);

/* All that is left of a call that has been let in there, with the caller's own body. */
int peer_forward(struct peer *peer, struct call *call, const char *source);

/* Asks all other nodes at once. Takes `body` over. `take` may be NULL. */
int peers_ask(struct call *call, enum operation_id operation, json_t *body, node_answer_fn *take,
              void *context);
