/* What the broker does besides, once it has a Nomad address. docs/cluster.md is the overview.
 *
 * A call can come from a client or from another node, which has let its caller in already. One from
 * a node is passed on again only to be placed, and one that brings its berths never. */
#pragma once

#include "service/broker/quota.h"

/* In membership.c, for the broker. */

/* Starts the sidecar, learns which node this is, and takes the cluster's keys in. */
int cluster_join(struct error *err);
/* Whether Nomad answers. */
bool cluster_is_in_touch(void);
/* For a process of its own. */
_Noreturn void cluster_share_keys(void);

/* In routing.c. */

/* Leads a call about a sandbox that is not here to the node that has it, and has it let in there.
 * `kind` is that of a browser's token, or NULL for an id. Returns the handler for the rest. */
call_handler *cluster_route(struct call *call, const char *kind, const char *shown);
call_handler cluster_list, cluster_list_ended;

/* In placement.c. */

/* These take the place of their namesakes, for a call that has no berths yet. */
call_handler cluster_create, cluster_run, cluster_fork, cluster_fork_tree, cluster_kill;
/* Finds room on this node for the sandboxes with those ids, and waits for their berths. */
int cluster_take_berths(json_t *ids);
/* Calls `wake` once the sandbox has a berth, unless it is awake. */
int cluster_wake(struct call *call, call_handler *wake);
/* For other nodes. */
call_handler call_adopt;

/* In usage.c. */

/* Adds what the call's key has on the other nodes that answer. */
int cluster_add_usage(struct call *call, struct freshness fresh, struct usage *usage);
/* For other nodes. */
call_handler call_usage;

/* In snapshots.c. */

/* Adds the key's snapshots on other nodes to `found`. `name` and `source` may be NULL. */
int cluster_find_snapshots(struct call *call, const char *name, const char *source, json_t *found);
/* For a call that has just failed: if that was for want of the snapshot, its node serves it. */
int cluster_ask_snapshots_node(struct call *call, const char *name);
call_handler cluster_remove_snapshot;

/* In templates.c. */

/* Pulls the template from the store if this node lacks it or its copy is stale. It is no error if
 * the store has none, or if it cannot be asked about a template that is here. */
int cluster_fetch_template(const char *name, const struct progress *progress, struct error *err);
call_handler cluster_build_template, cluster_remove_template, call_pull_template;
