/* A worker is a process for one call: it lets the caller in, does the work, and records it. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "sandbox/berth.h"
#include "sandbox/sandbox.h"
#include "service/broker/overrun.h"
#include "service/broker/previews.h"
#include "service/broker/quota.h"
#include "service/nomad/cluster.h"
#include "service/nomad/peers.h"
#include "store/disk_space.h"
#include "store/dormant.h"

#define WAKES_MAX 8

enum {
    ON_SANDBOX = 1 << 0,
    WAKES = ON_SANDBOX | 1 << 1,
    IN_GUEST = WAKES | 1 << 2, /* an errno value is then the guest's */
    ADMIN = 1 << 3,
    TUNNEL = IN_GUEST | 1 << 4, /* the id is the credential */
    BY_TOKEN = TUNNEL | 1 << 5,
    KEYLESS = 1 << 6,
    GLANCE = ON_SANDBOX | 1 << 7,
    DISPOSES = 1 << 8, /* of its sandbox, once it has answered */
    UPLOADS = 1 << 9,
    ENDS_WITH_CALLER = 1 << 10,
    FOR_NODES = 1 << 11, /* a part of some other call */
    OR_ENDED = 1 << 12,  /* its sandbox may have ended */
};

static int call_me(struct call *call)
{
    call->result = key_describe(&call->key);
    return 0;
}

static int call_health(struct call *call)
{
    call->result = json_pack("{ss}", "status", "ok");
    return 0;
}

static call_handler call_locate, call_wake;

static const struct operation {
    const char *name;
    call_handler *run;
    unsigned flags;
    call_handler *in_cluster; /* if that differs */
} operations[] = {
    {"health", call_health, KEYLESS},
    {"metrics", call_metrics},
    {"me", call_me},
    {"doctor", call_doctor, ADMIN},
    {"run", call_run, DISPOSES | ENDS_WITH_CALLER, cluster_run},
    {"create", call_create, 0, cluster_create},
    {"list", call_list, 0, cluster_list},
    {"inspect", call_inspect, GLANCE},
    {"kill", call_kill, ON_SANDBOX, cluster_kill},
    {"set_lifecycle", call_set_lifecycle, WAKES},
    {"pause", call_pause, WAKES},
    {"resume", call_resume, WAKES},
    {"hibernate", call_hibernate, ON_SANDBOX},
    {"wake", call_wake, ON_SANDBOX},
    {"fork", call_fork, WAKES, cluster_fork},
    {"fork_tree", call_fork_tree, WAKES, cluster_fork_tree},
    {"logs", call_logs, ON_SANDBOX | OR_ENDED},
    {"record", call_record, GLANCE | OR_ENDED},
    {"list_ended", call_list_ended, 0, cluster_list_ended},
    {"exec", call_exec, IN_GUEST | ENDS_WITH_CALLER},
    {"read_file", call_read_file, IN_GUEST},
    {"write_file", call_write_file, IN_GUEST | UPLOADS},
    {"remove_file", call_remove_file, IN_GUEST},
    {"stat", call_stat, IN_GUEST},
    {"list_directory", call_list_directory, IN_GUEST},
    {"get_egress", call_get_egress, WAKES},
    {"set_egress", call_set_egress, WAKES},
    {"egress_log", call_egress_log, WAKES},
    {"follow_egress_log", call_follow_egress_log, WAKES | ENDS_WITH_CALLER},
    {"browser", call_browser, ON_SANDBOX},
    {"sign_preview", call_sign_preview, ON_SANDBOX},
    {"revoke_previews", call_revoke_previews, ON_SANDBOX},
    {"preview", call_preview, TUNNEL},
    {SIGNED_PREVIEW, call_signed_preview, BY_TOKEN},
    {"cdp", call_cdp, BY_TOKEN},
    {"view", call_view, BY_TOKEN},
    {"create_snapshot", call_create_snapshot, WAKES},
    {"list_snapshots", call_list_snapshots},
    {"get_snapshot", call_get_snapshot},
    {"remove_snapshot", call_remove_snapshot, 0, cluster_remove_snapshot},
    {"list_templates", call_list_templates},
    {"build_template", call_build_template, ADMIN, cluster_build_template},
    {"remove_template", call_remove_template, ADMIN, cluster_remove_template},
    {"locate", call_locate, FOR_NODES | KEYLESS},
    {"locate_ended", call_locate_ended, FOR_NODES},
    {"usage", call_usage, FOR_NODES},
    {"adopt", call_adopt, FOR_NODES},
    {"own_snapshots", call_own_snapshots, FOR_NODES},
    {"pull_template", call_pull_template, FOR_NODES},
};

struct opening {
    const char *operation, *key, *id, *peer;
    json_t *caller, *berths; /* only from a node */
};

static const struct field opening_fields[] = {
    {"op", FIELD_STRING, offsetof(struct opening, operation), true, 1, 32},
    {"key", FIELD_STRING, offsetof(struct opening, key), true, 0, KIB},
    {"id", FIELD_STRING, offsetof(struct opening, id), true, 0, KIB},
    {"peer", FIELD_STRING, offsetof(struct opening, peer), true, 0, 64},
    {"caller", FIELD_OBJECT, offsetof(struct opening, caller)},
    {"berths", FIELD_STRINGS, offsetof(struct opening, berths), .max = DAYFLY_FORK_MAX},
    {0},
};

static const struct operation *operation;
static struct record record;

static bool has(unsigned flags)
{
    return operation && (operation->flags & flags) == flags;
}

/* Whichever of the two threads comes first. */
static void finish(int fault)
{
    static atomic_flag finished = ATOMIC_FLAG_INIT;

    if (!operation || atomic_flag_test_and_set(&finished))
        return;
    record.fault = fault;
    records_count(&record);
    if (!has(KEYLESS) && !has(FOR_NODES) && (fault || !has(TUNNEL)))
        records_audit(&record);
}

static void *await_hangup(void *context)
{
    io_wait(((struct call *)context)->link.fd, POLLRDHUP, NEVER);
    finish(FAULT_CUT_OFF);
    _exit(EXIT_SUCCESS);
}

int call_end_with_caller(struct call *call)
{
    pthread_t thread;

    errno = pthread_create(&thread, NULL, await_hangup, call);
    return errno ? error_errno(last_error(), "cannot watch the caller") : 0;
}

static int wake(struct call *call)
{
    struct dayfly_wake_options options = {sizeof options, call->wakes_cold ? DAYFLY_WAKE_COLD : 0};

    TRY(quota_admit_wake(call));
    dayfly_close(call->sandbox);
    if ((call->sandbox = dayfly_wake_with(call->id.text, &options)))
        usage_note(call->id.text, (struct owner){0}, true);
    usage_release();
    return call->sandbox ? 0 : -1;
}

static int make_awake(struct call *call)
{
    if (call_is_awake(call))
        return 0;
    return settings.nomad_url ? cluster_wake(call, wake) : wake(call);
}

static int call_wake(struct call *call)
{
    static const struct field fields[] = {{"cold", FIELD_BOOL}, {0}};

    TRY(json_read_fields(call->body, fields, &call->wakes_cold, last_error()));
    return make_awake(call);
}

/* Another node has seen the secret, and may know of a key before this one does. */
static int authenticate(struct call *call, const struct opening *opening, struct error *err)
{
    struct key key;

    if (call->from_node) {
        TRY(key_read(&key, opening->caller, err));
    } else if (keys_authenticate(opening->key, &key, err) < 0) {
        if (err->code != ENOENT)
            return -1;
        error_record(err, FAULT_UNAUTHORIZED, "the API key is %s",
                     opening->key[0] ? "not valid" : "missing");
        return error_hint(err,
                          "send \"Authorization: Bearer KEY\"; \"dayfly key create\" makes one");
    }
    call->key = key;
    if (has(ADMIN) && !key.admin)
        return error_set(err, FAULT_FORBIDDEN, "this needs an admin key");
    return usage_begin_call(&key, err);
}

/* A sandbox that the command line has forked has its parent's owner, and is not in the usage table.
 */
static struct owner find_owner(const char *id)
{
    if (!usage_find(id).id[0]) {
        AUTO_SANDBOX *sandbox = sandbox_find(id, last_error());

        if (sandbox)
            dayfly_inspect(sandbox, usage_note_info, NULL);
    }
    return usage_find(id);
}

/* `kind` is that of a token, or NULL for an id. Empty unless this host has it. */
static struct owner identify(const char *kind, const char *shown, struct sandbox_id *id)
{
    *id = (struct sandbox_id){0};
    if (kind && strcmp(kind, SIGNED_PREVIEW) == 0)
        previews_find(shown, id);
    else if (kind)
        browser_find(kind, shown, id);
    else if (sandbox_id_is_valid(shown))
        text_copy(id->text, sizeof id->text, shown);
    return id->text[0] ? find_owner(id->text) : (struct owner){0};
}

static int call_locate(struct call *call)
{
    struct owner owner = identify(json_string_value(json_object_get(call->body, "kind")),
                                  nomad_text(call->body, "shown"), &(struct sandbox_id){0});

    call->result = json_pack("{sb}", "here", owner.id[0]);
    return 0;
}

static bool is_turned_off(void)
{
    if (operation->run == call_preview)
        return !settings.preview_authority[0] || settings.no_id_previews;
    return operation->run == call_signed_preview && !settings.preview_authority[0];
}

/* Another key's sandbox looks just like none. For one on another node, it sets `*elsewhere`. */
static int find_sandbox(struct call *call, const char *shown, call_handler **elsewhere,
                        struct error *err)
{
    const char *kind = has(BY_TOKEN) ? operation->name : NULL;
    bool is_offered = !is_turned_off();
    struct sandbox_id id;
    struct owner owner = identify(kind, is_offered ? shown : "", &id);

    if (!owner.id[0] && is_offered && settings.nomad_url && !call->from_node) {
        call->id = id;
        TRY(has(TUNNEL) ? usage_use(shown, owner, USE_TUNNEL, err) : 0);
        return (*elsewhere = cluster_route(call, kind, shown)) ? 0 : -1;
    }
    if (has(TUNNEL) ? keys_find(owner.id, &call->key, err) == 0
                    : strcmp(owner.id, call->key.id) == 0) {
        call->id = id;
        TRY(usage_use(id.text, owner,
                      has(TUNNEL)   ? USE_TUNNEL
                      : has(GLANCE) ? USE_GLANCE
                                    : USE_CALL,
                      err));
        if ((call->sandbox = sandbox_find(id.text, err)) || err->code != ENOENT)
            return call->sandbox ? 0 : -1;
        usage_forget(id.text);
    }
    return error_set(err, FAULT_NOT_FOUND, "there is no such sandbox");
}

/* A preview has no key, and is told nothing of a sandbox that has ended. */
static int find_sandbox_or_record(struct call *call, const char *shown, call_handler **elsewhere,
                                  struct error *err)
{
    if (find_sandbox(call, shown, elsewhere, err) == 0)
        return 0;

    struct error absent = *err;
    if (absent.code != FAULT_NOT_FOUND || has(TUNNEL) || !call_find_ended(call, shown)) {
        *err = absent;
        return -1;
    }
    if (has(OR_ENDED))
        return 0;
    return error_set(err, FAULT_NOT_FOUND, "there is no such sandbox; it has ended: %s",
                     json_string_value(json_object_get(call->ended, "cause")));
}

static int read_opening(struct call *call, json_t *message, struct opening *opening,
                        struct error *err)
{
    TRY(json_read_known(message, opening_fields, opening, err));
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        operation =
            strcmp(operations[i].name, opening->operation) == 0 ? &operations[i] : operation;
    if (!operation || (!call->from_node && (has(FOR_NODES) || opening->berths)))
        return error_set(err, FAULT_INTERNAL, "there is no operation %s", opening->operation);
    call->operation = record.operation = operation->name;
    call->peer = record.peer = opening->peer;
    call->shown = opening->id;
    call->uploads = has(UPLOADS);
    call->ends_with_caller = has(ENDS_WITH_CALLER);
    return 0;
}

static int let_in(struct call *call, json_t *message, call_handler **elsewhere, struct error *err)
{
    struct opening opening = {0};

    TRY(read_opening(call, message, &opening, err));
    if (!has(KEYLESS) && !has(TUNNEL))
        TRY(authenticate(call, &opening, err));
    if (has(ON_SANDBOX))
        TRY(find_sandbox_or_record(call, opening.id, elsewhere, err));
    TRY(opening.berths ? cluster_take_berths(opening.berths) : 0);
    return link_send(&call->link, LINK_ACCEPT, NULL, 0, err);
}

static int read_body(struct call *call, struct error *err)
{
    if (berths_count() > 0) {
        json_t *lent = link_receive_json(&call->link, LINK_ITEM, LINK_CALL_MAX, err);

        if (!lent)
            return -1;
        call->source = json_string_value(json_object_get(lent, "source"));
    }
    return (call->body = link_receive_json(&call->link, LINK_BODY, LINK_JSON_MAX, err)) ? 0 : -1;
}

static int run_operation(struct call *call)
{
    if (settings.nomad_url && operation->in_cluster && berths_count() == 0)
        return operation->in_cluster(call);
    return operation->run(call);
}

/* A hibernation can begin at any moment. A call that it has kept from the guest is made again. */
static int run_awake(struct call *call, struct error *err)
{
    for (int tries = 1;; tries++) {
        TRY(make_awake(call));
        call->sandbox->reached_guest = false;
        if (run_operation(call) == 0)
            return 0;
        if (err->code != ESRCH || call->sandbox->reached_guest || tries == WAKES_MAX ||
            call_is_awake(call) || dormant_check(call->id.text) == NOT_DORMANT)
            return -1;
    }
}

static int perform(struct call *call, struct error *err)
{
    json_t *opening = link_receive_json(&call->link, LINK_CALL,
                                        call->from_node ? LINK_DATA_MAX : LINK_CALL_MAX, err);
    call_handler *elsewhere = NULL;

    if (!opening || let_in(call, opening, &elsewhere, err) < 0 || read_body(call, err) < 0)
        return -1;
    if (elsewhere)
        return elsewhere(call);
    if (has(IN_GUEST))
        TRY(overrun_admit(call, NEEDS_GUEST));
    return has(WAKES) ? run_awake(call, err) : run_operation(call);
}

/* The library's hints speak of the command line. */
static void reword_hint(struct error *err)
{
    if (strstr(err->hint, "--cold"))
        error_record_hint(err, "with \"cold\": true, a wake or a create boots it from its disk "
                               "alone, with its files but without its processes");
    else if (err->code != EINVAL)
        err->hint[0] = '\0';
}

/* Whoever has only a token must not learn the id, a path of the host or the owner's quota. A fault
 * of the guest names none of them. */
static void hide_cause(struct error *err)
{
    if (err->code == FAULT_GUEST)
        return;
    log_failure(err);
    error_record(err, err->code, "the sandbox cannot be reached; the service's log has the cause");
}

/* The process ends with this, so nothing is freed. */
void worker_serve(int fd, bool from_node)
{
    static struct call call = {.link = LINK_INIT, .tunnel = -1};
    struct error *err = last_error();

    call.link.fd = fd;
    call.from_node = from_node;
    record = (struct record){.key = call.key.id, .sandbox = call.id.text, .start = clock_now()};

    bool failed = perform(&call, err) < 0;
    bool disposes = has(DISPOSES) && call.sandbox;
    usage_release();
    if (disposes)
        usage_promise_room();
    if (failed && err->code == ESRCH && call.id.text[0] && dormant_check(call.id.text))
        err->code = FAULT_CONFLICT;
    if (failed && err->code == ENOSPC && call.sandbox && disk_full_is_marked(call.sandbox->folder))
        error_record(err, FAULT_HOST_FULL,
                     "the host's disk is full, and the sandbox's writes wait for room");
    if (failed && err->code < FAULT_INVALID) {
        reword_hint(err);
        err->code = fault_for(err->code, has(IN_GUEST));
    }
    if (failed && has(BY_TOKEN) && call.id.text[0])
        hide_cause(err);
    finish(failed ? err->code : 0);
    if (call.tunnel >= 0) {
        if (link_send(&call.link, LINK_SOCKET, NULL, 0, err) == 0)
            peer_carry_tunnel(fd, call.tunnel);
        return;
    }
    link_send_json(&call.link, failed ? LINK_FAULT : LINK_END,
                   failed ? fault_describe(err) : call.result, err);

    if (disposes)
        (settings.nomad_url ? cluster_kill : call_kill)(&call);

    /* The sandbox is in use for as long as the front keeps a tunnel. */
    if (!failed && has(TUNNEL))
        io_wait(fd, POLLRDHUP, NEVER);
}
