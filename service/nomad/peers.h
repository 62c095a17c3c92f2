/* Calls to the brokers of other nodes. They use the front's protocol, which service/wire/link.h
 * describes, with three differences. The CALL has the caller's key in place of its secret, and may
 * list berths. If it does, an ITEM after the ACCEPT says where the snapshot is. After a SOCKET, the
 * link itself is the tunnel. */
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

/* Starts a call on behalf of the caller of `call`, without waiting. Releases `berths`, which is a
 * list of sandbox ids or NULL. */
int peer_open(struct peer *peer, const struct node *node, const struct call *call,
              enum operation_id operation, const char *id, json_t *berths);
void peer_close(struct peer *peer);

/* Waits until the node has accepted the call. FAULT_UNREACHABLE means that it has done nothing. */
int peer_await_entry(struct peer *peer);

/* Sends the request's body. `source` is the URL of a snapshot, or NULL. */
int peer_send_body(struct peer *peer, json_t *body, const char *source);

/* Relays the node's frames to the caller. Stores the call's result in `*result`, if it has one. */
int peer_relay(struct peer *peer, struct call *call, json_t **result);

/* Finishes a call that the node has accepted: sends the caller's body, and relays the answer. */
int peer_forward(struct peer *peer, struct call *call, const char *source);

/* Makes the call on all other nodes at once, and releases `body`. `take` may be NULL. */
int peers_ask(struct call *call, enum operation_id operation, json_t *body, node_answer_fn *take,
              void *context);
