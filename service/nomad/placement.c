/* Making sandboxes where Nomad has room for them. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/folder.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/berth.h"
#include "sandbox/fork.h"
#include "sandbox/sandbox.h"
#include "sandbox/snapshots.h"
#include "sandbox/transfer/snapshots.h"
#include "service/broker/create_request.h"
#include "service/broker/quota.h"
#include "service/nomad/cluster.h"
#include "service/nomad/jobs.h"
#include "service/nomad/peers.h"
#include "service/nomad/routing.h"
#include "store/dormant.h"
#include "store/location.h"
#include "store/persistent.h"
#include "store/template.h"

#define ATTEMPTS_MAX 4

/* One call's new sandboxes. Either all are made or none. */
struct placing {
    struct call *call;
    struct create_request request;
    struct order order;
    size_t count;
    struct amounts price;
    /* Makes them in their seats. */
    int (*make)(struct placing *placing);
    call_handler *make_here; /* for one that the call's own handler can make */
    struct snapshot from;    /* unless it is a template */
    bool repair, may_retry;

    /* Of one attempt. */
    struct seat seats[DAYFLY_FORK_MAX];
    struct peer peers[DAYFLY_FORK_MAX];
    size_t peer_count;
    struct transfer_client client;
    char url[LOCATION_URL_MAX + 1];
};

/* A worker serves one call. */
static struct placing placing_of_call = {.from = SNAPSHOT_INIT, .client = TRANSFER_CLIENT_INIT};

static json_t *seats_on(const struct placing *placing, const struct node *node)
{
    json_t *ids = json_array();

    for (const struct seat *seat = placing->seats; seat < placing->seats + placing->count; seat++) {
        if (strcmp(seat->node.id, node->id) == 0)
            json_array_append_new(ids, json_string(seat->id.text));
    }
    return ids;
}

static bool is_first_on_its_node(const struct placing *placing, const struct seat *seat)
{
    const struct seat *first = placing->seats;

    while (strcmp(first->node.id, seat->node.id) != 0)
        first++;
    return first == seat;
}

int cluster_take_berths(json_t *ids)
{
    TRY(usage_reserve((unsigned)json_array_size(ids), false, last_error()));
    for (size_t i = 0; i < json_array_size(ids); i++)
        TRY(job_enter_berth(json_string_value(json_array_get(ids, i))));
    return 0;
}

/* Always -1. Nomad does not know all that can ail a node, and is slow to see that one has gone. */
static int shun(struct placing *placing, const struct node *node)
{
    placing->may_retry = true;
    json_array_append_new(placing->order.shunned, json_string(node->id));
    return -1;
}

/* Another node is called once, for all of its seats. */
static int take_seats(struct placing *placing, const char *operation)
{
    const struct seat *end = placing->seats + placing->count;

    for (const struct seat *seat = placing->seats; seat < end; seat++) {
        if (node_is_self(&seat->node) || !is_first_on_its_node(placing, seat))
            continue;

        struct peer *peer = &placing->peers[placing->peer_count++];
        *peer = (struct peer)PEER_INIT;
        TRY(peer_open(peer, &seat->node, placing->call, operation, "",
                      seats_on(placing, &seat->node)));
    }
    for (const struct seat *seat = placing->seats; seat < end; seat++) {
        AUTO_JSON *ids = seats_on(placing, &seat->node);

        if (!node_is_self(&seat->node))
            routing_note(seat->id.text, &seat->node);
        else if (is_first_on_its_node(placing, seat) && cluster_take_berths(ids) < 0)
            return shun(placing, &seat->node);
    }
    return 0;
}

static int await_entries(struct placing *placing)
{
    for (struct peer *peer = placing->peers; peer < placing->peers + placing->peer_count; peer++) {
        if (peer_await_entry(peer) < 0)
            return shun(placing, &peer->node);
    }
    return 0;
}

static int lend(struct placing *placing)
{
    const char *first = placing->seats[0].id.text;

    text_format(placing->url, sizeof placing->url, "%s/%s", settings.store_url,
                berth_name(first).text);
    if (snapshot_lend(&placing->from, first, placing->url, placing->repair, &placing->client,
                      last_error()) == 0)
        return 0;
    last_error()->code = FAULT_STORE;
    last_error()->hint[0] = '\0';
    return error_wrap(last_error(), "cannot push the snapshot for another node");
}

/* What the store seemed to have may be damaged, so a pull that fails is worth one full push. */
static int note_failed_pull(struct placing *placing)
{
    placing->may_retry = last_error()->code == FAULT_STORE && !placing->repair;
    placing->repair |= placing->may_retry;
    return -1;
}

static int make_one(struct placing *placing)
{
    bool travels = placing->request.snapshot != NULL;

    TRY(take_seats(placing, placing->call->operation));
    if (placing->peer_count == 0)
        return placing->make_here(placing->call);
    TRY(travels ? lend(placing) : 0);
    TRY(await_entries(placing));
    if (peer_forward(placing->peers, placing->call, travels ? placing->url : NULL) == 0)
        return 0;
    return last_error()->code == FAULT_NOT_READY ? shun(placing, &placing->peers->node)
                                                 : note_failed_pull(placing);
}

/* Starts a child in each of this process's berths, and adds their descriptions to `made`. */
static int start_children(const struct create_request *request, struct snapshot *from, json_t *made)
{
    struct dayfly_fork_options options = {sizeof options, 0, request->ttl_ms, request->labels,
                                          &request->egress};
    dayfly_sandbox *children[DAYFLY_FORK_MAX] = {0};
    size_t count = berths_count();

    TRY(fork_from(from, &options, children, count, last_error()));
    return call_take_children(children, count, made);
}

int call_adopt(struct call *call)
{
    AUTO(pulled_snapshot_close) struct pulled_snapshot pulled = PULLED_SNAPSHOT_INIT;
    AUTO(create_request_free) struct create_request request = {0};

    TRY(create_request_read(&request, call->body, REQUEST_FORK, call->key.id, last_error()));
    TRY(snapshot_pull(&pulled, call->source, &(struct progress){0}, last_error()));
    return start_children(&request, &pulled.snapshot, call->result = json_array());
}

static int send_to_peers(struct placing *placing)
{
    TRY(lend(placing));
    TRY(await_entries(placing));
    for (size_t i = 0; i < placing->peer_count; i++)
        TRY(peer_send_body(&placing->peers[i], placing->call->body, placing->url));
    return 0;
}

/* Every node is heard out, so that none is still making a child when they are all destroyed. */
static int make_children(struct placing *placing)
{
    struct call *call = placing->call;
    AUTO_JSON *made = json_array();

    TRY(take_seats(placing, "adopt"));
    snapshot_close(&placing->from);
    TRY(fork_freeze(call->sandbox, &placing->from, last_error()));
    quota_charge(call, placing->price);
    TRY(placing->peer_count > 0 ? send_to_peers(placing) : 0);

    int result = berths_count() > 0 ? start_children(&placing->request, &placing->from, made) : 0;
    struct error cause = *last_error();
    for (size_t i = 0; i < placing->peer_count; i++) {
        AUTO_JSON *theirs = NULL;

        if (peer_relay(&placing->peers[i], call, &theirs) < 0 && result == 0) {
            result = note_failed_pull(placing);
            cause = *last_error();
        }
        json_array_extend(made, theirs);
    }
    *last_error() = cause;
    json_decref(call->result);
    call->result = json_pack("{sO}", "children", made);
    return result;
}

/* Its job's end would destroy it too, but only after the caller has been answered. */
static void destroy(struct call *call, const struct seat *seat)
{
    AUTO(peer_close) struct peer peer = PEER_INIT;
    AUTO_JSON *nothing = json_object();
    AUTO_JSON *result = NULL;

    if (node_is_self(&seat->node)) {
        AUTO_SANDBOX *sandbox = dayfly_open(seat->id.text);

        if (sandbox && dayfly_kill(sandbox) == 0)
            usage_forget(seat->id.text);
    } else if (peer_open(&peer, &seat->node, call, "kill", seat->id.text, NULL) == 0 &&
               peer_await_entry(&peer) == 0 && peer_send_body(&peer, nothing, NULL) == 0) {
        peer_relay(&peer, call, &result);
    }
}

static bool was_made(const struct call *call, const struct seat *seat)
{
    json_t *made = json_object_get(call->result, "children");

    for (size_t i = 0; i < json_array_size(made); i++) {
        if (strcmp(nomad_text(json_array_get(made, i), "id"), seat->id.text) == 0)
            return true;
    }
    return false;
}

static int attempt(struct placing *placing)
{
    placing->may_retry = false;
    for (size_t i = 0; i < placing->count; i++) {
        placing->seats[i] = (struct seat){0};
        TRY(sandbox_id_make(&placing->seats[i].id, last_error()));
    }
    TRY(quota_claim(placing->call, placing->price));

    int result = jobs_place(&placing->order, placing->seats, placing->count) < 0
                     ? -1
                     : placing->make(placing);
    struct error cause = *last_error();

    berths_close();
    while (placing->peer_count > 0)
        peer_close(&placing->peers[--placing->peer_count]);
    for (size_t i = 0; result < 0 && i < placing->count; i++) {
        if (was_made(placing->call, &placing->seats[i]))
            destroy(placing->call, &placing->seats[i]);
        job_remove(placing->seats[i].id.text);
    }
    transfer_close(&placing->client);
    *last_error() = cause;
    return result;
}

/* If the nodes that have room have failed, that is the cause, and not the want of room. */
static int place(struct placing *placing)
{
    AUTO_JSON *shunned = json_array();
    struct error *err = last_error(), earlier = {0};

    placing->order.owner = placing->call->key.id;
    placing->order.shunned = shunned;
    for (int attempts = 1; attempt(placing) < 0; attempts++) {
        if (err->code == FAULT_HOST_FULL && !placing->may_retry && json_array_size(shunned) > 0)
            *err = earlier;
        if (!placing->may_retry || attempts == ATTEMPTS_MAX)
            return -1;
        log_warning("placing again: %s", err->message);
        earlier = *err;
    }
    return 0;
}

static void fill_order(struct order *order, const char *template_name, uint64_t cpus,
                       uint64_t memory_mib, uint64_t disk_mib)
{
    *order = (struct order){.cpus = cpus, .memory_mib = memory_mib, .disk_mib = disk_mib};
    text_copy(order->template_name, sizeof order->template_name, template_name);
    order->nearness = settings.store_url ? HERE_IF_ROOM : ONLY_HERE;
}

static int order_template(struct order *order, const char *asked)
{
    AUTO(template_close) struct template template = TEMPLATE_INIT;
    const char *name = templates_resolve(asked);
    AUTO_CLOSE int store = home_find(HOME_TEMPLATES);

    if (!name)
        return -1;
    TRY(template_open(&template, store, name, name, last_error()));
    fill_order(order, name, template.cpus, template.memory_mib, template.disk_mib);
    order->nearness = ANYWHERE;
    return 0;
}

static int order_snapshot(struct placing *placing)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    struct stored_name stored;

    TRY(snapshot_stored_name(&placing->call->key, placing->request.snapshot, &stored));
    if (named_open(&placing->from, &manifest, stored.text, last_error()) < 0)
        return snapshot_explain(placing->request.snapshot);
    fill_order(&placing->order, manifest.template_name, manifest.cpus, manifest.memory_mib,
               manifest.disk_mib);
    return 0;
}

/* One that starts from a snapshot is placed by the node that has that. */
static int create(struct call *call, json_t *body, call_handler *make_here)
{
    struct placing *placing = &placing_of_call;
    const struct create_request *request = &placing->request;

    placing->call = call;
    placing->count = 1;
    placing->make = make_one;
    placing->make_here = make_here;
    TRY(create_request_read(&placing->request, body, REQUEST_CREATE, call->key.id, last_error()));
    if (!request->snapshot)
        TRY(order_template(&placing->order, request->template_name));
    else if (order_snapshot(placing) < 0)
        return cluster_ask_snapshots_node(call, request->snapshot);
    placing->price = (struct amounts){1, placing->order.memory_mib};
    return place(placing);
}

int cluster_create(struct call *call)
{
    return create(call, call->body, call_create);
}

int cluster_run(struct call *call)
{
    AUTO_JSON *nothing = json_object();
    json_t *sandbox = json_object_get(call->body, "sandbox");

    return create(call, json_is_object(sandbox) ? sandbox : nothing, call_run);
}

static int order_like(void *order, const struct dayfly_info *info)
{
    fill_order(order, info->template_name, info->cpus, info->memory_mib, info->disk_mib);
    return 0;
}

static int fork_up_to(struct call *call, uint64_t most)
{
    struct placing *placing = &placing_of_call;

    TRY(call_read_fork(call, most, &placing->request));
    TRY(dayfly_inspect(call->sandbox, order_like, &placing->order));
    TRY(quota_price_copy(call, placing->request.count, &placing->price));
    placing->call = call;
    placing->count = placing->request.count;
    placing->make = make_children;
    return place(placing);
}

int cluster_fork(struct call *call)
{
    TRY(fork_up_to(call, 1));
    call->result = json_array_get(json_object_get(call->result, "children"), 0);
    return 0;
}

int cluster_fork_tree(struct call *call)
{
    return fork_up_to(call, DAYFLY_FORK_MAX);
}

/* Nomad would otherwise keep the job for hours. */
int cluster_kill(struct call *call)
{
    TRY(call_kill(call));
    job_remove(call->id.text);
    return 0;
}

/* Returns 1 if the sandbox is awake, and else 0. The handle may be from before it stopped. */
static int reopen(struct call *call)
{
    dayfly_close(call->sandbox);
    return (call->sandbox = dayfly_open(call->id.text)) ? call_is_awake(call) : -1;
}

/* The lock on the manifest makes calls take turns, so that none takes another's job away. */
static int take_turn(const char *id)
{
    AUTO_CLOSE int folder = dormant_find(id);
    int manifest = openat(folder, STORED_MANIFEST, O_RDONLY | O_CLOEXEC);

    if (manifest < 0)
        manifest = openat(folder, PERSISTENT_MANIFEST, O_RDONLY | O_CLOEXEC);
    TEMP_FAILURE_RETRY(flock(manifest, LOCK_EX));
    return manifest;
}

int cluster_wake(struct call *call, call_handler *wake)
{
    AUTO_CLOSE int turn = take_turn(call->id.text);
    struct seat seat = {call->id};
    struct order order;
    int awake;

    while ((awake = reopen(call)) == 0 && !call->sandbox->dormant)
        usleep(SANDBOX_RETRY_US);
    if (awake != 0)
        return MIN(awake, 0);
    TRY(dayfly_inspect(call->sandbox, order_like, &order));
    order.owner = call->key.id;
    order.nearness = ONLY_HERE;
    job_remove(seat.id.text);

    bool woken =
        jobs_place(&order, &seat, 1) == 0 && job_enter_berth(seat.id.text) == 0 && wake(call) == 0;
    struct error cause = *last_error();
    berths_close();
    if (!woken)
        job_remove(seat.id.text);
    *last_error() = cause;
    return woken ? 0 : -1;
}
