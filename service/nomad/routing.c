#include "service/nomad/routing.h"

#include <sodium.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/berth.h"
#include "service/broker/previews.h"
#include "service/broker/shared.h"
#include "service/nomad/cluster.h"
#include "service/nomad/jobs.h"
#include "service/nomad/kills.h"
#include "service/nomad/peers.h"

#define ROUTES_KEPT 4096

/* An id or a token has one place here, which another may take. */
static struct {
    pthread_mutex_t lock;
    struct route {
        char shown[PREVIEW_TICKET_LENGTH + 1]; /* the longest */
        struct node node;
    } each[ROUTES_KEPT];
} * routes;

/* For the rest of the one call that this process serves. */
static struct peer holder = PEER_INIT;
static struct trace trace;

int routing_open(struct error *err)
{
    return (routes = shared_create(sizeof *routes, err)) ? 0 : -1;
}

/* All of it counts, since the tickets to one sandbox start alike. */
static struct route *route_of(const char *shown)
{
    uint32_t hash = 0;

    while (*shown)
        hash = hash * 31 + (uint8_t)*shown++;
    return &routes->each[hash % ROUTES_KEPT];
}

void routing_note(const char *id, const struct node *node)
{
    LOCKED(&routes->lock);
    struct route *route = route_of(id);

    route->shown[0] = '\0';
    route->node = *node;
    text_copy(route->shown, sizeof route->shown, node->up ? id : "");
}

static bool recall(const char *shown, struct node *node)
{
    LOCKED(&routes->lock);
    const struct route *route = route_of(shown);

    *node = route->node;
    return sodium_memcmp(route->shown, shown, strlen(shown) + 1) == 0;
}

static int no_such_sandbox(void)
{
    return error_set(last_error(), FAULT_NOT_FOUND, "there is no such sandbox");
}

static int enter(struct call *call, const struct node *node, const char *shown)
{
    TRY(peer_open(&holder, node, call, call->operation, shown, NULL));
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

    if (json_is_true(json_object_get(result, "here")))
        search->found = *node;
    if (!result && last_error()->code == FAULT_UNREACHABLE)
        search->silent = *node;
    return 0;
}

/* Always -1. No node that answers has the sandbox, but one that does not may have it hibernated. */
static int explain_absence(struct call *call, const char *id, const struct node *silent)
{
    if (!silent->id[0] || !call->key.id[0] || call_find_ended(call, id) ||
        kills_is_deferred(id) > 0)
        return no_such_sandbox();
    return error_set(last_error(), FAULT_UNREACHABLE,
                     "node %s does not answer, and no other has the sandbox", silent->name);
}

/* Nomad knows of no token, and in time forgets a sandbox that is hibernated. */
static int enter_by_asking(struct call *call, const char *kind, const char *shown)
{
    struct search search = {0};

    TRY(peers_ask(call, "locate", json_pack("{ss* ss}", "kind", kind, "shown", shown), keep_holder,
                  &search));
    if (!search.found.up && call->key.id[0])
        TRY(peers_ask(call, "locate_ended", json_pack("{ss}", "shown", shown), keep_holder,
                      &search));
    return search.found.up ? enter(call, &search.found, shown)
                           : explain_absence(call, shown, &search.silent);
}

/* A node that is down may return. One that the operator has purged from Nomad has no id here. */
static json_t *describe_absent(const struct trace *absent, const struct node *node)
{
    const struct order *order = &absent->order;

    return describe_sandbox(&(struct dayfly_info){absent->id.text, order->template_name,
                                                  node->id[0] ? "unreachable" : "lost",
                                                  (const char *[]){NULL}, absent->created, 0,
                                                  order->cpus, order->memory_mib, order->disk_mib},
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
    call->result = describe_absent(&trace, &holder.node);
    return 0;
}

static int kill_absent(struct call *call)
{
    (void)call;
    return kills_defer(trace.id.text, trace.node_id);
}

/* NULL for a call that needs the sandbox's node. Once an allocation has ended, Nomad cannot say
 * whether its sandbox has too. */
static call_handler *handler_for_absent(const struct call *call)
{
    if (strcmp(call->operation, "kill") == 0)
        return kill_absent;
    return strcmp(call->operation, "inspect") == 0 && !trace.ended ? inspect_absent : NULL;
}

/* A tunnel has no key, since the whole id is its credential. */
static call_handler *enter_by_trace(struct call *call, const char *id)
{
    AUTO(nodes_free) struct nodes nodes = {0};

    if (nodes_list(&nodes) < 0)
        return NULL;

    const struct node *node = nodes_find(&nodes, trace.node_id);
    if ((node ? node_is_self(node) : trace.ended) ||
        sodium_memcmp(trace.id.text, id, sizeof trace.id) != 0 ||
        (call->key.id[0] && strcmp(trace.owner, call->key.id) != 0)) {
        no_such_sandbox();
        return NULL;
    }
    if (!node) {
        holder.node = (struct node){0};
        text_format(holder.node.name, sizeof holder.node.name, "%.8s", trace.node_id);
        error_record(last_error(), FAULT_LOST, "the sandbox's node, %s, has been purged from Nomad",
                     holder.node.name);
        return handler_for_absent(call);
    }
    if (enter(call, node, id) == 0)
        return forward;
    return last_error()->code == FAULT_UNREACHABLE ? handler_for_absent(call) : NULL;
}

static bool is_well_formed(const char *kind, const char *shown)
{
    if (!kind)
        return sandbox_id_is_valid(shown);
    return strlen(shown) ==
           (strcmp(kind, SIGNED_PREVIEW) == 0 ? PREVIEW_TICKET_LENGTH : BROWSER_TOKEN_BYTES * 2UL);
}

call_handler *cluster_route(struct call *call, const char *kind, const char *shown)
{
    struct node known;

    if (!is_well_formed(kind, shown)) {
        no_such_sandbox();
        return NULL;
    }
    if (recall(shown, &known)) {
        if (enter(call, &known, shown) == 0)
            return forward;
        if (last_error()->code != FAULT_UNREACHABLE)
            return NULL;
        routing_note(shown, &(struct node){0});
    }
    if (!kind && job_trace(berth_name(shown).text, &trace) < 0 &&
        last_error()->code != FAULT_NOT_FOUND)
        return NULL;
    if (trace.id.text[0] && trace.node_id[0])
        return enter_by_trace(call, shown);
    return enter_by_asking(call, kind, shown) < 0 ? NULL : forward;
}

/* Nomad speaks for a node that does not answer. */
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
        struct trace one;

        if (job_trace(job, &one) < 0)
            TRY(last_error()->code == FAULT_NOT_FOUND ? 0 : -1);
        else if (one.id.text[0] && !one.ended && strcmp(one.owner, call->key.id) == 0 &&
                 strcmp(one.node_id, node->id) == 0)
            TRY(call_send_item(call, describe_absent(&one, node)));
    }
    return jobs ? 0 : -1;
}

int cluster_list(struct call *call)
{
    TRY(call_list(call));
    return call->from_node ? 0 : peers_ask(call, "list", json_object(), list_if_silent, call);
}

/* The records of a node that does not answer are left out. */
int cluster_list_ended(struct call *call)
{
    TRY(call_list_ended(call));
    return call->from_node ? 0 : peers_ask(call, "list_ended", json_object(), NULL, NULL);
}
