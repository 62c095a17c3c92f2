/* Creates sandboxes on the nodes where Nomad has room for them. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#include "base/log.h"
#include "base/text.h"
#include "service/broker/quota.h"
#include "service/nomad/cluster.h"
#include "service/nomad/jobs.h"
#include "service/nomad/peers.h"
#include "store/dormant.h"
#include "store/location.h"
#include "store/persistent.h"

#define ATTEMPTS_MAX 4
#define RETRY_US 10000

/* The state of creating one call's new sandboxes. Either all are created or none. */
struct scheduling {
    struct call *call;
    struct job_request request;
    size_t count;
    struct amounts price;
    int (*make)(struct scheduling *run); /* makes them in their allocations */
    bool repair, may_retry;

    /* The rest belongs to one attempt. */
    struct allocation allocations[DAYFLY_FORK_MAX];
    struct peer peers[DAYFLY_FORK_MAX];
    size_t peer_count;
    dayfly_snapshot *from;          /* or NULL */
    char url[LOCATION_URL_MAX + 1]; /* where `from` is lent to other nodes */
    json_t *children;               /* the descriptions of those that a fork has made */
};

/* A worker serves only one call, so it needs only one of these. */
static struct scheduling of_call;

static json_t *ids_on(const struct scheduling *run, const struct node *node)
{
    json_t *ids = json_array();

    for (const struct allocation *allocation = run->allocations;
         allocation < run->allocations + run->count; allocation++) {
        if (strcmp(allocation->node.id, node->id) == 0)
            json_array_append_new(ids, json_string(allocation->id.text));
    }
    return ids;
}

static bool is_first_on_its_node(const struct scheduling *run, const struct allocation *allocation)
{
    const struct allocation *first = run->allocations;

    while (strcmp(first->node.id, allocation->node.id) != 0)
        first++;
    return first == allocation;
}

static int enter_berth(struct call *call, const char *id)
{
    if (call->berth_count == DAYFLY_FORK_MAX)
        return error_set(last_error(), EINVAL, "there can be no such berth");
    TRY((call->berths[call->berth_count] = job_enter_berth(id)) ? 0 : -1);
    call->berth_count++;
    return 0;
}

int cluster_take_berths(struct call *call, json_t *ids)
{
    TRY(usage_reserve((unsigned)json_array_size(ids), false));
    for (size_t i = 0; i < json_array_size(ids); i++)
        TRY(enter_berth(call, json_string_value(json_array_get(ids, i))));
    return 0;
}

/* Excludes a node from the next attempt, and returns -1. Nomad does not know of every problem that
 * a node can have, and is slow to notice that one has gone. */
static int exclude(struct scheduling *run, const struct node *node)
{
    run->may_retry = true;
    json_array_append_new(run->request.excluded, json_string(node->id));
    return -1;
}

/* Another node is called once, for all of its allocations. */
static int enter_allocations(struct scheduling *run, enum operation_id operation)
{
    const struct allocation *end = run->allocations + run->count;

    for (const struct allocation *allocation = run->allocations; allocation < end; allocation++) {
        if (node_is_self(&allocation->node) || !is_first_on_its_node(run, allocation))
            continue;

        struct peer *peer = &run->peers[run->peer_count++];
        *peer = (struct peer)PEER_INIT;
        TRY(peer_open(peer, &allocation->node, run->call, operation, "",
                      ids_on(run, &allocation->node)));
    }
    for (const struct allocation *allocation = run->allocations; allocation < end; allocation++) {
        AUTO_JSON *ids = ids_on(run, &allocation->node);

        if (!node_is_self(&allocation->node))
            routing_note(allocation->id.text, &allocation->node);
        else if (is_first_on_its_node(run, allocation) && cluster_take_berths(run->call, ids) < 0)
            return exclude(run, &allocation->node);
    }
    return 0;
}

static int await_entries(struct scheduling *run)
{
    for (struct peer *peer = run->peers; peer < run->peers + run->peer_count; peer++) {
        if (peer_await_entry(peer) < 0)
            return exclude(run, &peer->node);
    }
    return 0;
}

static int lend(struct scheduling *run)
{
    const char *first = run->allocations[0].id.text;
    struct dayfly_transfer_options options = cluster.loans;

    text_format(run->url, sizeof run->url, "%s/%s", cluster.store_url, berth_name(first).text);
    options.flags = run->repair ? DAYFLY_TRANSFER_REPAIR : 0;
    if (dayfly_snapshot_lend(run->from, first, run->url, &options) == 0)
        return 0;
    last_error()->code = FAULT_STORE;
    last_error()->hint[0] = '\0';
    return error_wrap(last_error(), "cannot push the snapshot for another node");
}

/* Chunks that the store seemed to have may be damaged, so a failed pull is retried once after a
 * full push. Returns -1. */
static int note_failed_pull(struct scheduling *run)
{
    run->may_retry = last_error()->code == FAULT_STORE && !run->repair;
    run->repair |= run->may_retry;
    return -1;
}

static int make_one(struct scheduling *run)
{
    struct call *call = run->call;
    const char *snapshot = call->request.create.options.snapshot;
    struct stored_name stored;

    TRY(enter_allocations(run, call->operation->id));
    if (run->peer_count == 0)
        return call_handlers[call->operation->id](call);
    if (snapshot) {
        TRY(snapshot_stored_name(&call->key, snapshot, &stored));
        TRY((run->from = dayfly_snapshot_open(stored.text, NULL)) ? lend(run)
                                                                  : snapshot_explain(snapshot));
    }
    TRY(await_entries(run));
    if (peer_forward(run->peers, call, snapshot ? run->url : NULL) == 0)
        return 0;
    return last_error()->code == FAULT_NOT_READY ? exclude(run, &run->peers->node)
                                                 : note_failed_pull(run);
}

static int send_to_peers(struct scheduling *run)
{
    TRY(lend(run));
    TRY(await_entries(run));
    for (size_t i = 0; i < run->peer_count; i++)
        TRY(peer_send_body(&run->peers[i], run->call->body, run->url));
    return 0;
}

/* Waits for every node's answer even after a failure, so that none is still creating a child when
 * the children are destroyed. */
static int make_children(struct scheduling *run)
{
    struct call *call = run->call;

    TRY(enter_allocations(run, OP_ADOPT));
    TRY((run->from = dayfly_snapshot_capture(call->sandbox)) ? 0 : -1);
    quota_charge(call, run->price);
    TRY(run->peer_count > 0 ? send_to_peers(run) : 0);

    int result = call->berth_count > 0 ? call_start_children(call, run->from, run->children) : 0;
    struct error cause = *last_error();
    for (size_t i = 0; i < run->peer_count; i++) {
        AUTO_JSON *theirs = NULL;

        if (peer_relay(&run->peers[i], call, &theirs) < 0 && result == 0) {
            result = note_failed_pull(run);
            cause = *last_error();
        }
        json_array_extend(run->children, theirs);
    }
    *last_error() = cause;
    return result;
}

/* Kills a new sandbox now. Removing its job would destroy it too, but only after the caller has
 * been answered. */
static void destroy(struct call *call, const struct allocation *allocation)
{
    AUTO(peer_close) struct peer peer = PEER_INIT;
    AUTO_JSON *nothing = json_object();
    AUTO_JSON *result = NULL;

    if (node_is_self(&allocation->node)) {
        AUTO_HANDLE *sandbox = dayfly_open(allocation->id.text);

        if (sandbox && dayfly_kill(sandbox) == 0)
            usage_forget(allocation->id.text);
    } else if (peer_open(&peer, &allocation->node, call, OP_KILL, allocation->id.text, NULL) == 0 &&
               peer_await_entry(&peer) == 0 && peer_send_body(&peer, nothing, NULL) == 0) {
        peer_relay(&peer, call, &result);
    }
}

static bool was_made(json_t *made, const struct allocation *allocation)
{
    for (size_t i = 0; i < json_array_size(made); i++) {
        if (strcmp(nomad_text(json_array_get(made, i), "id"), allocation->id.text) == 0)
            return true;
    }
    return false;
}

static int attempt(struct scheduling *run)
{
    run->may_retry = false;
    json_array_clear(run->children);
    for (size_t i = 0; i < run->count; i++) {
        run->allocations[i] = (struct allocation){0};
        TRY(sandbox_id_make(&run->allocations[i].id, last_error()));
    }
    TRY(quota_claim(run->call, run->price));

    int result = jobs_place(&run->request, run->allocations, run->count) < 0 ? -1 : run->make(run);
    struct error cause = *last_error();

    call_close_berths(run->call);
    while (run->peer_count > 0)
        peer_close(&run->peers[--run->peer_count]);
    for (size_t i = 0; result < 0 && i < run->count; i++) {
        if (was_made(run->children, &run->allocations[i]))
            destroy(run->call, &run->allocations[i]);
        job_remove(run->allocations[i].id.text);
    }
    dayfly_snapshot_close(run->from);
    run->from = NULL;
    *last_error() = cause;
    return result;
}

/* Makes attempts until one succeeds. If only excluded nodes have room, it reports their failure
 * instead of the lack of room. */
static int place(struct scheduling *run)
{
    AUTO_JSON *excluded = json_array();
    struct error *err = last_error(), earlier = {0};

    run->request.owner = run->call->key.id;
    run->request.excluded = excluded;
    for (int attempts = 1; attempt(run) < 0; attempts++) {
        if (err->code == FAULT_HOST_FULL && !run->may_retry && json_array_size(excluded) > 0)
            *err = earlier;
        if (!run->may_retry || attempts == ATTEMPTS_MAX)
            return -1;
        log_warning("placing again: %s", err->message);
        earlier = *err;
    }
    return 0;
}

/* A sandbox that starts from a snapshot stays near it, and is placed by the node that has it. */
static enum locality near_snapshot(void)
{
    return cluster.store_url ? HERE_IF_ROOM : ONLY_HERE;
}

int cluster_create(struct call *call)
{
    const char *snapshot = call->request.create.options.snapshot;
    struct scheduling *run = &of_call;

    if (call_find_source(call, &run->request.spec) < 0)
        return snapshot ? cluster_forward_to_snapshot(call, snapshot) : -1;
    run->call = call;
    run->request.locality = snapshot ? near_snapshot() : ANYWHERE;
    run->count = 1;
    run->price = (struct amounts){1, run->request.spec.memory_mib};
    run->make = make_one;
    return place(run);
}

static int copy_spec(void *context, const struct dayfly_info *info)
{
    struct sandbox_spec *spec = context;

    *spec = (struct sandbox_spec){"", info->cpus, info->memory_mib, info->disk_mib};
    text_copy(spec->template_name, sizeof spec->template_name, info->template_name);
    return 0;
}

int cluster_fork(struct call *call)
{
    AUTO_JSON *children = json_array();
    struct scheduling *run = &of_call;

    run->call = call;
    run->request.locality = near_snapshot();
    run->count = call->request.create.count;
    run->make = make_children;
    run->children = children;
    TRY(dayfly_inspect(call->sandbox, copy_spec, &run->request.spec));
    TRY(quota_price_copy(call, run->count, &run->price));
    TRY(place(run));
    call_answer_fork(call, children);
    return 0;
}

/* Removes the job too, because Nomad would otherwise keep it for hours. */
int cluster_kill(struct call *call)
{
    TRY(call_kill(call));
    job_remove(call->id.text);
    return 0;
}

/* Opens the sandbox again, since the handle may be from before it stopped. Returns the new handle's
 * state, which is never stale. */
static int reopen(struct call *call)
{
    for (;; usleep(RETRY_US)) {
        dayfly_close(call->sandbox);
        TRY((call->sandbox = dayfly_open(call->id.text)) ? 0 : -1);

        int state = dayfly_settle(call->sandbox);
        if (state != DAYFLY_HANDLE_STALE)
            return state;
    }
}

/* Locks the sandbox's manifest, so that concurrent wakes take turns and none removes another's
 * job. */
static int take_turn(const char *id)
{
    AUTO_CLOSE int folder = dormant_find(id);
    int manifest = openat(folder, STORED_MANIFEST, O_RDONLY | O_CLOEXEC);

    if (manifest < 0)
        manifest = openat(folder, PERSISTENT_MANIFEST, O_RDONLY | O_CLOEXEC);
    TEMP_FAILURE_RETRY(flock(manifest, LOCK_EX));
    return manifest;
}

int cluster_wake(struct call *call)
{
    AUTO_CLOSE int turn = take_turn(call->id.text);
    struct allocation allocation = {call->id};
    struct job_request request = {call->key.id, .locality = ONLY_HERE};
    int state = reopen(call);

    if (state != DAYFLY_HANDLE_DORMANT)
        return MIN(state, 0);
    TRY(dayfly_inspect(call->sandbox, copy_spec, &request.spec));
    job_remove(allocation.id.text);

    bool woken = jobs_place(&request, &allocation, 1) == 0 &&
                 enter_berth(call, allocation.id.text) == 0 && call_wake_here(call) == 0;
    struct error cause = *last_error();
    call_close_berths(call);
    if (!woken)
        job_remove(allocation.id.text);
    *last_error() = cause;
    return woken ? 0 : -1;
}
