/* Finds the node that has a sandbox or a snapshot, and forwards a call to it. */
#include <errno.h>
#include <sodium.h>
#include <string.h>

#include "base/text.h"
#include "service/broker/shared.h"
#include "service/nomad/cluster.h"
#include "service/nomad/jobs.h"
#include "service/nomad/kills.h"
#include "service/nomad/peers.h"

#define ROUTES_KEPT 4096

/* A cache of the node for each id or token. Each hashes to one slot, and replaces what was
 * there. */
static struct {
    pthread_mutex_t lock;
    struct known_route {
        char shown[PREVIEW_TICKET_LENGTH + 1]; /* a ticket is the longest kind */
        struct node node;
    } each[ROUTES_KEPT];
} * routes;

/* The state of the one call that this process serves: the sandbox's node, and its job. */
static struct peer holder = PEER_INIT;
static struct job_status status;

int routing_open(struct error *err)
{
    return (routes = shared_create(sizeof *routes, err)) ? 0 : -1;
}

/* Hashes the whole string, because all the tickets for one sandbox start alike. */
static struct known_route *route_of(const char *shown)
{
    uint32_t hash = 0;

    while (*shown)
        hash = hash * 31 + (uint8_t)*shown++;
    return &routes->each[hash % ROUTES_KEPT];
}

void routing_note(const char *id, const struct node *node)
{
    LOCKED(&routes->lock);
    struct known_route *route = route_of(id);

    route->shown[0] = '\0';
    route->node = *node;
    text_copy(route->shown, sizeof route->shown, node->up ? id : "");
}

static bool recall(const char *shown, struct node *node)
{
    LOCKED(&routes->lock);
    const struct known_route *route = route_of(shown);

    *node = route->node;
    return sodium_memcmp(route->shown, shown, strlen(shown) + 1) == 0;
}

static int enter(struct call *call, const struct node *node, const char *shown)
{
    TRY(peer_open(&holder, node, call, call->operation->id, shown, NULL));
    TRY(peer_await_entry(&holder));
    routing_note(shown, node);
    return 0;
}

struct search {
    struct node found, silent;
};

static int keep_holder(void *context, const struct node *node, json_t *result)
{
    struct search *search = context;

    if (json_get_bool(result, "here"))
        search->found = *node;
    if (!result && last_error()->code == FAULT_UNREACHABLE)
        search->silent = *node;
    return 0;
}

/* Sets the error for a sandbox that no reachable node has, and returns -1. A node that does not
 * answer may still have it hibernated. */
static int explain_absence(struct call *call, const char *id, const struct node *silent)
{
    if (!silent->id[0] || !call->key.id[0] || call_find_ended(call, id) ||
        kills_is_deferred(id) > 0)
        return fault_no_sandbox(last_error());
    return error_set(last_error(), FAULT_UNREACHABLE,
                     "node %s does not answer, and no other has the sandbox", silent->name);
}

/* Asks every node, because Nomad knows nothing of tokens, and eventually forgets a hibernated
 * sandbox. */
static int enter_by_asking(struct call *call, const char *kind, const char *shown)
{
    struct search search = {0};

    TRY(peers_ask(call, OP_LOCATE, json_pack("{ss* ss}", "kind", kind, "shown", shown), keep_holder,
                  &search));
    if (!search.found.up && call->key.id[0])
        TRY(peers_ask(call, OP_LOCATE_ENDED, json_pack("{ss}", "shown", shown), keep_holder,
                      &search));
    return search.found.up ? enter(call, &search.found, shown)
                           : explain_absence(call, shown, &search.silent);
}

/* A sandbox is "unreachable" while its node is down, since the node may return. It is "lost" if the
 * operator has purged the node from Nomad, and `node` then has no id. */
static json_t *describe_absent(const struct job_status *absent, const struct node *node)
{
    const struct sandbox_spec *spec = &absent->spec;
    char owner[sizeof OWNER_LABEL "=" + KEY_ID_LENGTH];

    text_format(owner, sizeof owner, OWNER_LABEL "=%s", absent->owner);
    return describe_sandbox(&(struct dayfly_info){absent->id.text, spec->template_name,
                                                  node->id[0] ? "unreachable" : "lost",
                                                  (const char *[]){owner, NULL}, absent->created, 0,
                                                  spec->cpus, spec->memory_mib, spec->disk_mib},
                            node->name);
}

static int forward(struct call *call)
{
    int result = peer_forward(&holder, call, NULL);

    peer_close(&holder);
    return result;
}

static int inspect_absent(struct call *call)
{
    call->result = describe_absent(&status, &holder.node);
    return 0;
}

static int kill_absent(struct call *call)
{
    (void)call;
    return kills_defer(status.id.text, status.node_id);
}

/* Returns the handler for a call about a sandbox whose node is unreachable, or NULL if the call
 * needs that node. Once an allocation has ended, Nomad cannot say whether its sandbox has too. */
static call_handler *handler_for_absent(const struct call *call)
{
    if (call->operation->id == OP_KILL)
        return kill_absent;
    return call->operation->id == OP_INSPECT && !status.ended ? inspect_absent : NULL;
}

/* Finds the node from the sandbox's job. A tunnel has no key to check, because the whole id is its
 * credential. */
static call_handler *enter_by_job(struct call *call, const char *id)
{
    AUTO(nodes_free) struct nodes nodes = {0};

    if (nodes_list(&nodes) < 0)
        return NULL;

    const struct node *node = nodes_find(&nodes, status.node_id);
    if ((node ? node_is_self(node) : status.ended) ||
        sodium_memcmp(status.id.text, id, sizeof status.id) != 0 ||
        (call->key.id[0] && !call_reaches(call, status.owner))) {
        (void)fault_no_sandbox(last_error());
        return NULL;
    }
    if (!node) {
        holder.node = (struct node){0};
        text_format(holder.node.name, sizeof holder.node.name, "%.8s", status.node_id);
        error_record(last_error(), FAULT_LOST, "the sandbox's node, %s, has been purged from Nomad",
                     holder.node.name);
        return handler_for_absent(call);
    }
    if (enter(call, node, id) == 0)
        return forward;
    return last_error()->code == FAULT_UNREACHABLE ? handler_for_absent(call) : NULL;
}

static bool is_well_formed(const struct call *call)
{
    if (call->operation->access != BY_TOKEN)
        return sandbox_id_is_valid(call->shown);
    return strlen(call->shown) == (call->operation->id == OP_SIGNED_PREVIEW
                                       ? PREVIEW_TICKET_LENGTH
                                       : BROWSER_TOKEN_BYTES * 2UL);
}

call_handler *cluster_route(struct call *call)
{
    const char *kind = call->operation->access == BY_TOKEN ? call->operation->name : NULL;
    const char *shown = call->shown;
    struct node known;

    if (!kind && is_well_formed(call))
        text_copy(call->id.text, sizeof call->id.text, shown);
    if (operation_is_tunnel(call->operation) &&
        usage_use(shown, (struct owner){0}, USE_TUNNEL, last_error()) < 0)
        return NULL;
    if (!is_well_formed(call)) {
        (void)fault_no_sandbox(last_error());
        return NULL;
    }
    if (recall(shown, &known)) {
        if (enter(call, &known, shown) == 0)
            return forward;
        if (last_error()->code != FAULT_UNREACHABLE)
            return NULL;
        routing_note(shown, &(struct node){0});
    }
    if (!kind && job_read_status(berth_name(shown).text, &status) < 0 &&
        last_error()->code != FAULT_NOT_FOUND)
        return NULL;
    if (status.id.text[0] && status.node_id[0])
        return enter_by_job(call, shown);
    return enter_by_asking(call, kind, shown) < 0 ? NULL : forward;
}

/* Lists the sandboxes of a node that does not answer, from their jobs in Nomad. */
static int list_if_silent(void *context, const struct node *node, json_t *result)
{
    struct call *call = context;
    const char *job;
    json_t *unused;

    if (result)
        return 0;
    if (last_error()->code != FAULT_UNREACHABLE)
        return -1;

    AUTO_JSON *jobs = jobs_on_node(node);
    json_object_foreach (jobs, job, unused) {
        struct job_status one;

        if (job_read_status(job, &one) < 0)
            TRY(last_error()->code == FAULT_NOT_FOUND ? 0 : -1);
        else if (one.id.text[0] && !one.ended && call_lists(call, one.owner) &&
                 strcmp(one.node_id, node->id) == 0)
            TRY(call_send_item(call, describe_absent(&one, node)));
    }
    return jobs ? 0 : -1;
}

int cluster_list(struct call *call)
{
    json_t *body =
        json_pack("{ss}", "all", call->request.listing.of_all_keys % 2 ? "true" : "false");

    return peers_ask(call, OP_LIST, body, list_if_silent, call);
}

static int keep_snapshots_node(void *found, const struct node *node, json_t *result)
{
    if (json_array_size(result) > 0)
        *(struct node *)found = *node;
    return 0;
}

int cluster_forward_to_snapshot(struct call *call, const char *name)
{
    struct error cause = *last_error();
    struct node found = {0};

    if (cause.code != ENOENT || call->from_node)
        return -1;
    TRY(peers_ask(call, OP_OWN_SNAPSHOTS, json_pack("{ss}", "name", name), keep_snapshots_node,
                  &found));
    *last_error() = cause;
    TRY(found.up ? peer_open(&holder, &found, call, call->operation->id, "", NULL) : -1);
    TRY(peer_await_entry(&holder));
    return forward(call);
}

int cluster_remove_snapshot(struct call *call)
{
    return call_remove_snapshot(call) == 0 ? 0
                                           : cluster_forward_to_snapshot(call, call->request.name);
}
