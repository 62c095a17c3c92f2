/* The placement of a cluster, in which Nomad chooses the node for each sandbox. docs/cluster.md is
 * the overview.
 *
 * A call can come from a client, or from another node that has let its caller in already. A call
 * from a node is passed on again only to be placed, and never if it brings its berths. */
#pragma once

#include "base/flags.h"
#include "service/broker/placement.h"
#include "service/nomad/nomad.h"

/* In membership.c. */

extern const struct flag cluster_flags[];

/* Checks those flags, and makes the cluster the placement if they name a Nomad. */
int cluster_choose(struct error *err);

/* In routing.c. */

/* Maps the table of known nodes that all workers share. Call it before forking any worker. */
int routing_open(struct error *err);
/* Remembers which node has a sandbox. A sandbox never moves, so that stays true. */
void routing_note(const char *id, const struct node *node);
call_handler *cluster_route(struct call *call);
/* For a call that has just failed because the snapshot is not here: has its node serve the call. */
int cluster_forward_to_snapshot(struct call *call, const char *name);
call_handler cluster_list, cluster_remove_snapshot;

/* In scheduling.c. */

int cluster_take_berths(struct call *call, json_t *ids);
call_handler cluster_create, cluster_fork, cluster_kill, cluster_wake;

/* In templates.c. */

/* Maps the table of checks that all workers share. Call it before forking any worker. */
int cluster_open_templates(struct error *err);
/* Pulls the template from the store if this node lacks it or its copy is stale. It is no error if
 * the store has none, or if it cannot be asked about a template that is here. */
int cluster_fetch_template(const char *name, dayfly_progress_fn *progress, void *context);
call_handler cluster_build_template, cluster_remove_template, cluster_pull_template;
