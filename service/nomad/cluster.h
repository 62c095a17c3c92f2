/* The placement for a cluster, in which Nomad chooses the node for each sandbox. docs/cluster.md
 * gives an overview.
 *
 * A call comes from a client, or from another node that has already authenticated its caller. A
 * call from a node is forwarded again only to place a sandbox, and never if it comes with
 * berths. */
#pragma once

#include "base/flags.h"
#include "service/broker/placement.h"
#include "service/nomad/nomad.h"

/* In membership.c. */

extern const struct flag cluster_flags[];

/* Checks the cluster's flags. If --nomad is given, it makes the cluster the service's placement. */
int cluster_choose(struct error *err);

/* In routing.c. */

/* Maps the table of known nodes that all workers share. Call it before forking any worker. */
int routing_open(struct error *err);
/* Remembers which node has a sandbox. A sandbox never moves, so that stays true. */
void routing_note(const char *id, const struct node *node);
call_handler *cluster_route(struct call *call);
/* Forwards the call to the node that has the snapshot. Use it right after the call has failed
 * because the snapshot is not on this node. */
int cluster_forward_to_snapshot(struct call *call, const char *name);
call_handler cluster_remove_snapshot;
/* Sends the other nodes' items of a list of sandboxes. */
call_handler cluster_list;

/* In scheduling.c. */

int cluster_take_berths(struct call *call, json_t *ids);
call_handler cluster_create, cluster_fork, cluster_kill, cluster_wake;

/* In loans.c. */

call_handler cluster_lend;
dayfly_snapshot *cluster_borrow(struct call *call, const struct state_name *name);

/* In secrets.c. */

/* Catches up with Nomad if its list of `variables` shows that this node's secrets are behind. */
int cluster_review_secrets(json_t *variables);
call_handler cluster_set_secret, cluster_remove_secret, cluster_sync_secret;

/* In templates.c. */

/* Maps the table of checks that all workers share. Call it before forking any worker. */
int cluster_open_templates(struct error *err);
/* Pulls the template from the store if this node lacks it or its copy is stale. It is no error if
 * the store has none, or if it cannot be asked about a template that is here. */
int cluster_fetch_template(const char *name, dayfly_progress_fn *progress, void *context);
int cluster_can_fetch_template(const char *name, bool must_be_sure);
/* Pushes a template that the call has built to the store, and has the other nodes pull it. */
int cluster_share_template(struct call *call, const char *name);
call_handler cluster_remove_template, cluster_pull_template;
