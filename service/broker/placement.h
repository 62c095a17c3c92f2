/* Where sandboxes run: on this host alone, or on the nodes of a cluster. The service chooses one
 * table at its start, and the broker does all that differs between the two through it. */
#pragma once

#include <sys/types.h>

#include "service/broker/call.h"

/* A child process, which the broker restarts whenever it exits. */
struct child {
    /* The function that the child runs in a forked worker. If it is NULL, the child is another
     * program, which `start` starts. */
    void (*work)(void);
    pid_t pid; /* 0 while it is not running */
    const char *name;
    int (*start)(struct child *child, struct error *err);
    int calls; /* the socket on which it sends a link for each call; or -1 */
    /* If its calls come from other nodes, the workers send it requests on `calls` too. The broker
     * then keeps the other end, so that the socket outlasts a restart. */
    bool is_for_nodes;
    int other_end;
};

struct node;
struct state_name;

/* Receives one node's answer. `result` is NULL if the node is down or has failed, and last_error()
 * then says why. */
typedef int node_answer_fn(void *context, const struct node *node, json_t *result);

struct placement {
    /* Runs once, before the first call. `url` reaches the service from this host. */
    int (*start)(const char *url, struct error *err);
    struct child *children[2];
    /* These replace the operations' own handlers, for a call that has no berths yet. */
    call_handler *handlers[OPERATION_COUNT];
    /* Routes a call about a sandbox that is not on this host to the node that has it. Returns the
     * handler for the rest of the call, or NULL on failure. */
    call_handler *(*route)(struct call *call);
    /* Wakes the call's sandbox, which is on this host. */
    call_handler *wake;
    /* Returns false while no sandbox could be woken. Idle sandboxes are then not hibernated. */
    bool (*can_wake)(void);
    /* Claims a part of the key's quotas, or fails with FAULT_QUOTA. */
    int (*claim)(struct call *call, const struct claim *claim);
    /* Makes the call on all other nodes at once, and releases `body`. `take` may be NULL. */
    int (*ask_nodes)(struct call *call, enum operation_id operation, json_t *body,
                     node_answer_fn *take, void *context);
    /* Pulls a state that this host has just been found to lack. If no node has it, the error stays.
     */
    dayfly_snapshot *(*borrow)(struct call *call, const struct state_name *name);
    /* Sends the items of the other nodes, for a call of OP_LIST. */
    call_handler *list_others;
    /* Brings this host's copy of a template up to date, if there is anywhere to get it from. */
    int (*fetch_template)(const char *name, dayfly_progress_fn *progress, void *context);
    /* Returns 1 if there is a template of that name that fetch_template would get, 0 if not, and -1
     * if it cannot tell. Every create asks, so without `must_be_sure` a 0 may be out of date. */
    int (*can_fetch_template)(const char *name, bool must_be_sure);
    /* Gives the other nodes a template that the call has built. */
    int (*share_template)(struct call *call, const char *name);

    /* Only a call from another node uses these two members. `take_berths` waits for the berth of
     * each sandbox id in the list. */
    int (*take_berths)(struct call *call, json_t *ids);
    const struct dayfly_transfer_options *loans; /* for pulling the call's `source` */
};

extern const struct placement local_placement;
