/* A worker is a process that serves one call. It authenticates the caller, does the work, and
 * records the call in the metrics and the audit log. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"
#include "service/broker/browser.h"
#include "service/broker/metrics.h"
#include "service/broker/overrun.h"
#include "service/broker/placement.h"
#include "service/broker/previews.h"
#include "store/disk_space.h"
#include "store/dormant.h"

#define WAKES_MAX 8

call_handler *const call_handlers[] = {
#define OPERATION(id, handler, ...) handler,
#include "service/wire/operation_table.h"
};

/* The first frame of a call. */
struct opening {
    const char *operation, *key, *token, *id, *peer;
    json_t *caller, *berths; /* only from a node */
};

static const struct field opening_fields[] = {
    {"op", FIELD_STRING, offsetof(struct opening, operation), true, 1, 32},
    {"key", FIELD_STRING, offsetof(struct opening, key), true, 0, KIB},
    {"token", FIELD_STRING, offsetof(struct opening, token), .max = KIB},
    {"id", FIELD_STRING, offsetof(struct opening, id), true, 0, KIB},
    {"peer", FIELD_STRING, offsetof(struct opening, peer), true, 0, 64},
    {"caller", FIELD_OBJECT, offsetof(struct opening, caller)},
    {"berths", FIELD_STRINGS, offsetof(struct opening, berths), .max = DAYFLY_FORK_MAX},
    {0},
};

static int64_t started;

int call_send_data(void *call, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += LINK_DATA_MAX)
        TRY(link_send(&((struct call *)call)->link, LINK_DATA, (const char *)data + done,
                      MIN(size - done, LINK_DATA_MAX), last_error()));
    return 0;
}

int call_send_stderr(void *call, const void *data, size_t size)
{
    return link_send(&((struct call *)call)->link, LINK_STDERR, data, size, last_error());
}

int call_send_item(struct call *call, json_t *item)
{
    if (item && call->gathered)
        return json_array_append_new(call->gathered, item) < 0 ? fault_no_memory(last_error()) : 0;
    return item ? link_send_json(&call->link, LINK_ITEM, item, last_error()) : -1;
}

void call_send_progress(void *call, const char *line)
{
    call_send_item(call, json_pack("{ss}", "line", line));
}

int64_t upload_next_piece(void *context, const void **data)
{
    struct upload *upload = context;
    struct link *link = upload->link;

    TRY(link_receive(link, LINK_DATA_MAX, last_error()));
    *data = link->data;
    upload->size += (json_int_t)link->size;
    return link->kind == LINK_END                      ? 0
           : link->kind == LINK_DATA && link->size > 0 ? (int64_t)link->size
                                                       : -1;
}

/* Counts and audits the call. Both the main thread and the thread that watches for a hang-up can
 * get here, and only the first one records it. */
static void finish(const struct call *call, int fault)
{
    static atomic_flag finished = ATOMIC_FLAG_INIT;
    const struct operation *operation = call->operation;

    if (!operation || atomic_flag_test_and_set(&finished))
        return;

    struct audit_entry entry = {operation->name, call->peer, call->key.id,
                                call->id.text,   fault,      started};
    metrics_count(&entry);
    if (operation->id != OP_HEALTH && !operation_is_for_nodes(operation) &&
        (fault || (!operation_is_tunnel(operation) && operation->access != BY_ANYONE)))
        audit_write(&entry);
}

static void *await_hangup(void *call)
{
    io_wait(((struct call *)call)->link.fd, POLLRDHUP, NEVER);
    finish(call, FAULT_CUT_OFF);
    _exit(EXIT_SUCCESS);
}

int call_end_with_caller(struct call *call)
{
    pthread_t thread;

    errno = pthread_create(&thread, NULL, await_hangup, call);
    return errno ? error_errno(last_error(), "cannot watch the caller") : 0;
}

static int authenticate_token(const struct call *call, const char *token, struct key *key,
                              struct error *err)
{
    char id[KEY_ID_LENGTH + 1];

    text_copy(id, sizeof id, token);

    bool is_known = keys_find(id, key, err) == 0;
    if (!is_known && err->code != ENOENT)
        return -1;
    if (is_known && token_fits(token, key, call->operation->tokens, call->shown))
        return 0;
    return error_set(err, FAULT_UNAUTHORIZED, "the access token is %s",
                     token[0] ? "not valid" : "missing");
}

/* For a forwarded call, the other node has checked the secret already, and it may know of a key
 * before this node does. */
static int authenticate(struct call *call, const struct opening *opening, struct error *err)
{
    struct key key;

    if (call->from_node) {
        TRY(key_read(&key, opening->caller, err));
    } else if (opening->token) {
        TRY(authenticate_token(call, opening->token, &key, err));
    } else if (keys_authenticate(opening->key, &key, err) < 0) {
        if (err->code != ENOENT)
            return -1;
        error_record(err, FAULT_UNAUTHORIZED, "the API key is %s",
                     opening->key[0] ? "not valid" : "missing");
        return error_hint(err,
                          "send \"Authorization: Bearer KEY\"; \"dayfly key create\" makes one");
    }
    call->key = key;
    if (call->operation->access == BY_ADMIN_KEY && !key.admin)
        return error_set(err, FAULT_FORBIDDEN, "this needs an admin key");
    return usage_begin_call(&key, err);
}

/* Checks the run directory twice, because a wake can move the sandbox there from the store between
 * the first two checks. */
static bool is_on_this_host(const char *id)
{
    AUTO_CLOSE int run = home_find(HOME_RUN);

    return folder_has(run, id) || dormant_check(id) || folder_has(run, id);
}

struct owner call_identify(const char *kind, const char *shown, struct sandbox_id *id)
{
    *id = (struct sandbox_id){0};
    if (kind && strcmp(kind, operations[OP_SIGNED_PREVIEW].name) == 0)
        previews_find(shown, id);
    else if (kind)
        browser_find(kind, shown, id);
    else if (sandbox_id_is_valid(shown))
        text_copy(id->text, sizeof id->text, shown);

    /* A fork made on the command line has its parent's owner, but is not in the table. */
    if (id->text[0] && !usage_find(id->text).id[0] && is_on_this_host(id->text)) {
        AUTO_HANDLE *sandbox = dayfly_open(id->text);

        if (sandbox)
            dayfly_inspect(sandbox, usage_note_info, NULL);
    }
    return usage_find(id->text);
}

int call_locate(struct call *call)
{
    struct owner owner =
        call_identify(call->request.kind, call->request.shown, &(struct sandbox_id){0});

    call->result = json_pack("{sb}", "here", owner.id[0]);
    return 0;
}

static bool is_turned_off(enum operation_id operation)
{
    bool is_preview = operation == OP_PREVIEW || operation == OP_SIGNED_PREVIEW;

    return (is_preview && !settings.preview_authority[0]) ||
           (operation == OP_PREVIEW && settings.no_id_previews);
}

bool call_reaches(const struct call *call, const char *owner)
{
    return strcmp(owner, call->key.id) == 0 ||
           (owner[0] && call->key.admin && call->operation->id == OP_KILL);
}

/* Opens the call's sandbox. Another key's sandbox is reported as if it did not exist. For a sandbox
 * on another node, this sets `*elsewhere` to the handler that forwards the call. */
static int find_sandbox(struct call *call, call_handler **elsewhere, struct error *err)
{
    const struct operation *operation = call->operation;
    bool is_offered = !is_turned_off(operation->id), is_tunnel = operation_is_tunnel(operation);
    struct sandbox_id id;
    struct owner owner = call_identify(operation->access == BY_TOKEN ? operation->name : NULL,
                                       is_offered ? call->shown : "", &id);

    if (!owner.id[0] && is_offered && !call->from_node)
        return (*elsewhere = settings.placement->route(call)) ? 0 : -1;
    if (is_tunnel ? keys_find(owner.id, &call->key, err) == 0 : call_reaches(call, owner.id)) {
        call->id = id;
        TRY(usage_use(id.text, owner,
                      is_tunnel               ? USE_TUNNEL
                      : operation->is_passive ? USE_PASSIVE
                                              : USE_CALL,
                      err));
        if ((call->sandbox = dayfly_open(id.text)) || err->code != ENOENT)
            return call->sandbox ? 0 : -1;
        usage_forget(id.text);
    }
    return fault_no_sandbox(err);
}

/* A tunnel's caller has no key, and is told nothing of a sandbox that has ended. */
static int find_sandbox_or_record(struct call *call, call_handler **elsewhere, struct error *err)
{
    if (find_sandbox(call, elsewhere, err) == 0)
        return 0;

    struct error absent = *err;
    if (absent.code != FAULT_NOT_FOUND || operation_is_tunnel(call->operation) ||
        !call_find_ended(call, call->shown)) {
        *err = absent;
        return -1;
    }
    if (call->operation->needs == NEEDS_RECORD)
        return 0;
    return error_set(err, FAULT_NOT_FOUND, "there is no such sandbox; it has ended: %s",
                     json_get_string(call->ended, "cause"));
}

static int admit(struct call *call, call_handler **elsewhere, struct error *err)
{
    json_t *message = link_receive_json(&call->link, LINK_CALL,
                                        call->from_node ? LINK_DATA_MAX : LINK_CALL_MAX, err);
    struct opening opening = {0};

    TRY(message ? json_read_known(message, opening_fields, &opening, err) : -1);

    const struct operation *operation = operation_find(opening.operation);
    if (!operation || (!call->from_node && (operation_is_for_nodes(operation) || opening.berths)))
        return error_set(err, FAULT_INTERNAL, "there is no operation %s", opening.operation);
    call->operation = operation;
    call->peer = opening.peer;
    call->shown = opening.id;
    if (operation->access == BY_KEY || operation->access == BY_ADMIN_KEY ||
        operation->access == BY_NODE_FOR_KEY)
        TRY(authenticate(call, &opening, err));
    TRY(operation->needs != NEEDS_NOTHING ? find_sandbox_or_record(call, elsewhere, err) : 0);
    TRY(opening.berths ? settings.placement->take_berths(call, opening.berths) : 0);
    return link_send(&call->link, LINK_ACCEPT, NULL, 0, err);
}

static int read_body(struct call *call, struct error *err)
{
    if (call->berth_count > 0) {
        json_t *loan = link_receive_json(&call->link, LINK_ITEM, LINK_CALL_MAX, err);

        TRY(loan ? 0 : -1);
        call->source = json_get_string(loan, "source");
    }
    return (call->body = link_receive_json(&call->link, LINK_BODY, LINK_JSON_MAX, err)) ? 0 : -1;
}

static int run(struct call *call, enum operation_id operation)
{
    call_handler *placed = call->berth_count == 0 ? settings.placement->handlers[operation] : NULL;

    return (placed ?: call_handlers[operation])(call);
}

/* A hibernation can begin at any moment. If it makes the call fail before any request has reached
 * the guest, this wakes the sandbox and tries again. */
static int run_awake(struct call *call, struct error *err)
{
    for (int tries = 1;; tries++) {
        TRY(call_wake_for_use(call));

        uint64_t requests = dayfly_guest_requests(call->sandbox);
        if (run(call, call->operation->id) == 0)
            return 0;
        if (err->code != ESRCH || dayfly_guest_requests(call->sandbox) != requests ||
            tries == WAKES_MAX || dayfly_settle(call->sandbox) == DAYFLY_HANDLE_LIVE ||
            !dormant_check(call->id.text))
            return -1;
    }
}

/* A hibernation or a wake can move the sandbox after it was opened. A call that only looks at it
 * then looks again, and wakes nothing. */
static int run_looking(struct call *call, struct error *err)
{
    for (int tries = 1;; tries++) {
        if (run(call, call->operation->id) == 0)
            return 0;

        struct error failure = *err;
        bool may_have_moved = failure.code == ESRCH || failure.code == ENOENT;
        dayfly_sandbox *moved =
            may_have_moved && tries < WAKES_MAX ? dayfly_open(call->id.text) : NULL;
        if (!moved) {
            *err = failure;
            return -1;
        }
        dayfly_close(call->sandbox);
        call->sandbox = moved;
    }
}

static int perform(struct call *call, struct error *err)
{
    call_handler *elsewhere = NULL;

    TRY(admit(call, &elsewhere, err));
    TRY(read_body(call, err));
    if (elsewhere)
        return elsewhere(call);

    const struct operation *operation = call->operation;
    call->request = (struct request){call->key.id, .create.egress.ceiling = settings.ceiling};
    TRY(operation_read_request(operation, call->body, &call->request, err));
    TRY(operation->id == OP_PREVIEW ? previews_admit(call) : 0);
    TRY(operation->needs == NEEDS_GUEST ? overrun_admit(call, OVERRUN_USE) : 0);
    if (operation->needs == NEEDS_SANDBOX && operation->is_passive && !operation->ends_with_caller)
        return run_looking(call, err);
    return operation->needs >= NEEDS_AWAKE ? run_awake(call, err) : run(call, operation->id);
}

/* The library's hints are written for the command line, so most are reworded or dropped. */
static void reword_hint(struct error *err)
{
    if (strstr(err->hint, "--cold"))
        error_record_hint(err, "with \"cold\": true, a wake or a create boots it from its disk "
                               "alone, with its files but without its processes");
    else if (err->code != EINVAL && err->code != ENOPKG)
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

/* Turns a failure into the fault that the caller gets. */
static void make_fault(const struct call *call, struct error *err)
{
    AUTO_CLOSE int folder = call->sandbox ? home_find_entry(HOME_RUN, call->id.text) : -1;

    if (err->code == ESRCH && call->id.text[0] && dormant_check(call->id.text))
        err->code = FAULT_CONFLICT;
    if (err->code == ENOSPC && disk_full_is_marked(folder))
        error_record(err, FAULT_HOST_FULL,
                     "the host's disk is full, and the sandbox's writes wait for room");
    if (err->code < FAULT_INVALID) {
        reword_hint(err);
        err->code = fault_for(err->code, call->operation && call->operation->needs == NEEDS_GUEST);
    }
    if (call->operation && call->operation->access == BY_TOKEN && call->id.text[0])
        hide_cause(err);
}

/* The process exits when this returns, so nothing is freed. */
void worker_serve(int fd, bool from_node)
{
    static struct call call = {.link = LINK_INIT, .tunnel = -1};
    struct error *err = last_error();

    started = clock_now();
    call.link.fd = fd;
    call.from_node = from_node;

    bool failed = perform(&call, err) < 0;
    bool ends_sandbox = call.sandbox && call.operation->id == OP_RUN;
    usage_release();
    if (ends_sandbox)
        usage_promise_room();
    if (failed)
        make_fault(&call, err);
    finish(&call, failed ? err->code : 0);
    if (call.tunnel >= 0) {
        call_carry_tunnel(&call);
        return;
    }
    link_send_json(&call.link, failed ? LINK_FAULT : LINK_END,
                   failed ? fault_describe(err) : call.result, err);
    if (ends_sandbox)
        run(&call, OP_KILL);
    /* The sandbox is in use for as long as the front keeps a tunnel. */
    if (!failed && operation_is_tunnel(call.operation))
        io_wait(fd, POLLRDHUP, NEVER);
}
