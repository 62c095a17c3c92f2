/* A snapshot stays on the node that took it, and is known to all. */
#include <errno.h>

#include "service/nomad/cluster.h"
#include "service/nomad/peers.h"

static int add_snapshots(void *found, const struct node *node, json_t *result)
{
    (void)node;
    json_array_extend(found, result);
    return 0;
}

static json_t *question(const char *name, const char *source)
{
    return json_pack("{ss* ss*}", "name", name, "sandbox_id", source);
}

int cluster_find_snapshots(struct call *call, const char *name, const char *source, json_t *found)
{
    return peers_ask(call, "own_snapshots", question(name, source), add_snapshots, found);
}

static int keep_holder(void *found, const struct node *node, json_t *result)
{
    if (json_array_size(result) > 0)
        *(struct node *)found = *node;
    return 0;
}

int cluster_ask_snapshots_node(struct call *call, const char *name)
{
    AUTO(peer_close) struct peer peer = PEER_INIT;
    struct error cause = *last_error();
    struct node found = {0};

    if (cause.code != ENOENT || call->from_node)
        return -1;
    TRY(peers_ask(call, "own_snapshots", question(name, NULL), keep_holder, &found));
    if (!found.up) {
        *last_error() = cause;
        return -1;
    }
    TRY(peer_open(&peer, &found, call, call->operation, "", NULL));
    TRY(peer_await_entry(&peer));
    return peer_forward(&peer, call, NULL);
}

int cluster_remove_snapshot(struct call *call)
{
    return call_remove_snapshot(call) == 0
               ? 0
               : cluster_ask_snapshots_node(call, nomad_text(call->body, "name"));
}
