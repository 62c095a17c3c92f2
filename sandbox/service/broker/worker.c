/* A worker is a process for one call: it lets the caller in, does the work, and records it. */
#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/sandbox.h"
#include "sandbox/service/broker/call.h"
#include "sandbox/snapshot/hibernation.h"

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
};

static int call_me(struct call *call)
{
    call->result = key_describe(&call->key);
    return 0;
}

static int call_nothing(struct call *call)
{
    (void)call;
    return 0;
}

static int call_health(struct call *call)
{
    call->result = json_pack("{ss}", "status", "ok");
    return 0;
}

static const struct operation {
    const char *name;
    call_handler *run;
    unsigned flags;
} operations[] = {
    {"health", call_health, KEYLESS},
    {"metrics", call_metrics},
    {"me", call_me},
    {"doctor", call_doctor, ADMIN},
    {"run", call_run, DISPOSES},
    {"create", call_create},
    {"list", call_list},
    {"inspect", call_inspect, GLANCE},
    {"kill", call_kill, ON_SANDBOX},
    {"set_lifecycle", call_set_lifecycle, WAKES},
    {"pause", call_pause, WAKES},
    {"resume", call_resume, WAKES},
    {"hibernate", call_hibernate, ON_SANDBOX},
    {"wake", call_nothing, WAKES},
    {"fork", call_fork, WAKES},
    {"fork_tree", call_fork_tree, WAKES},
    {"logs", call_logs, WAKES},
    {"exec", call_exec, IN_GUEST},
    {"read_file", call_read_file, IN_GUEST},
    {"write_file", call_write_file, IN_GUEST},
    {"remove_file", call_remove_file, IN_GUEST},
    {"stat", call_stat, IN_GUEST},
    {"list_directory", call_list_directory, IN_GUEST},
    {"get_egress", call_get_egress, WAKES},
    {"set_egress", call_set_egress, WAKES},
    {"egress_log", call_egress_log, WAKES},
    {"follow_egress_log", call_follow_egress_log, WAKES},
    {"browser", call_browser, ON_SANDBOX},
    {"preview", call_preview, TUNNEL},
    {"cdp", call_cdp, BY_TOKEN},
    {"view", call_view, BY_TOKEN},
    {"create_snapshot", call_create_snapshot, WAKES},
    {"list_snapshots", call_list_snapshots},
    {"get_snapshot", call_get_snapshot},
    {"remove_snapshot", call_remove_snapshot},
    {"list_templates", call_list_templates},
    {"build_template", call_build_template, ADMIN},
    {"remove_template", call_remove_template, ADMIN},
};

struct opening {
    const char *operation, *key, *id, *peer;
};

static const struct field opening_fields[] = {
    {"op", FIELD_STRING, offsetof(struct opening, operation), true, 1, 32},
    {"key", FIELD_STRING, offsetof(struct opening, key), true, 0, KIB},
    {"id", FIELD_STRING, offsetof(struct opening, id), true, 0, KIB},
    {"peer", FIELD_STRING, offsetof(struct opening, peer), true, 0, 64},
    {0},
};

static const struct operation *operation;
static struct record record;

static bool has(unsigned flags)
{
    return operation && (operation->flags & flags) == flags;
}

/* What an errno value of the library means to a client. */
static int fault_for(int code)
{
    static const struct {
        int code, fault, in_guest;
    } meanings[] = {
        {EINVAL, FAULT_INVALID},
        {E2BIG, FAULT_INVALID},
        {ENAMETOOLONG, FAULT_INVALID},
        {ENOTSUP, FAULT_UNSUPPORTED},
        {ENOENT, FAULT_NOT_FOUND},
        {ESRCH, FAULT_NOT_FOUND},
        {EBUSY, FAULT_CONFLICT},
        {EEXIST, FAULT_CONFLICT},
        {EFBIG, FAULT_TOO_LARGE},
        {ETIMEDOUT, FAULT_GUEST},
        {EPROTO, FAULT_GUEST},
        {ECONNRESET, FAULT_GUEST},
        {ECONNREFUSED, FAULT_GUEST},
        {ECANCELED, FAULT_CUT_OFF},
        {EACCES, FAULT_FORBIDDEN, FAULT_CONFLICT},
        {ENOSPC, FAULT_HOST_FULL, FAULT_CONFLICT},
        {ENOMEM, FAULT_HOST_FULL, FAULT_CONFLICT},
        {EAGAIN, FAULT_HOST_FULL, FAULT_CONFLICT},
    };

    if (code >= FAULT_INVALID && code < FAULT_END)
        return code;
    for (size_t i = 0; i < ARRAY_LEN(meanings); i++) {
        if (meanings[i].code == code)
            return has(IN_GUEST) && meanings[i].in_guest ? meanings[i].in_guest : meanings[i].fault;
    }
    return has(IN_GUEST) ? FAULT_CONFLICT : FAULT_INTERNAL;
}

/* Whichever of the two threads comes first. */
static void finish(int fault)
{
    static atomic_flag finished = ATOMIC_FLAG_INIT;

    if (!operation || atomic_flag_test_and_set(&finished))
        return;
    record.fault = fault;
    records_count(&record);
    if (!has(KEYLESS) && (fault || !has(TUNNEL)))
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
    return errno ? error_errno(api_error(), "cannot watch the caller") : 0;
}

int call_send_data(void *call, const void *data, size_t size)
{
    for (size_t done = 0; done < size; done += LINK_DATA_MAX)
        TRY(link_send(&((struct call *)call)->link, LINK_DATA, (const char *)data + done,
                      MIN(size - done, LINK_DATA_MAX), api_error()));
    return 0;
}

int call_send_item(struct call *call, json_t *item)
{
    return item ? link_send_json(&call->link, LINK_ITEM, item, api_error()) : -1;
}

/* One that another call is waking has a keeper already, and is waited for. */
static int wake(struct call *call)
{
    if (call->sandbox->hibernated)
        TRY(ledger_reserve(NULL, 1, api_error()));
    else if (!hibernation_is_stored(call->id.text))
        return 0;
    dayfly_close(call->sandbox);
    if ((call->sandbox = dayfly_wake(call->id.text)))
        ledger_note(call->id.text, (struct owner){0}, true);
    ledger_release();
    return call->sandbox ? 0 : -1;
}

static int authenticate(struct call *call, const char *text, struct error *err)
{
    struct key key;

    if (keys_authenticate(text, &key, err) < 0) {
        if (err->code != ENOENT)
            return -1;
        error_record(err, FAULT_UNAUTHORIZED, "the API key is %s",
                     text[0] ? "not valid" : "missing");
        return error_hint(err,
                          "send \"Authorization: Bearer KEY\"; \"dayfly key create\" makes one");
    }
    call->key = key;
    if (has(ADMIN) && !key.admin)
        return error_set(err, FAULT_FORBIDDEN, "this needs an admin key");
    return ledger_begin_call(&key, err);
}

static int note_owner(void *context, const struct dayfly_info *info)
{
    (void)context;
    ledger_note(info->id, ledger_owner_of(info), strcmp(info->state, "hibernated") != 0);
    return 0;
}

/* A sandbox that the command line has forked has its parent's owner, and is not in the ledger. */
static struct owner find_owner(const char *id)
{
    if (!ledger_find(id).id[0]) {
        AUTO_SANDBOX *sandbox = dayfly_open(id);

        if (sandbox)
            dayfly_inspect(sandbox, note_owner, NULL);
    }
    return ledger_find(id);
}

/* Another key's sandbox looks just like none. */
static int find_sandbox(struct call *call, const char *shown, struct error *err)
{
    struct sandbox_id id = {0};

    if (has(BY_TOKEN))
        browser_find(operation->name, shown, &id);
    else if (sandbox_id_is_valid(shown) && (!has(TUNNEL) || settings.preview_authority[0]))
        text_copy(id.text, sizeof id.text, shown);

    struct owner owner = id.text[0] ? find_owner(id.text) : (struct owner){0};
    if (has(TUNNEL) ? keys_find(owner.id, &call->key, err) == 0
                    : strcmp(owner.id, call->key.id) == 0) {
        call->id = id;
        TRY(ledger_use(id.text, owner,
                       has(TUNNEL)   ? USE_TUNNEL
                       : has(GLANCE) ? USE_GLANCE
                                     : USE_CALL,
                       err));
        if ((call->sandbox = dayfly_open(id.text)) || err->code != ENOENT)
            return call->sandbox ? 0 : -1;
        ledger_forget(id.text);
    }
    return error_set(err, FAULT_NOT_FOUND, "there is no such sandbox");
}

static int let_in(struct call *call, json_t *message, struct error *err)
{
    struct opening opening;

    TRY(json_read_fields(message, opening_fields, &opening, err));
    for (size_t i = 0; i < ARRAY_LEN(operations); i++)
        operation = strcmp(operations[i].name, opening.operation) == 0 ? &operations[i] : operation;
    if (!operation)
        return error_set(err, FAULT_INTERNAL, "there is no operation %s", opening.operation);
    record.operation = operation->name;
    record.peer = opening.peer;
    if (!has(KEYLESS) && !has(TUNNEL))
        TRY(authenticate(call, opening.key, err));
    if (has(ON_SANDBOX))
        TRY(find_sandbox(call, opening.id, err));
    return link_send(&call->link, LINK_ACCEPT, NULL, 0, err);
}

static int perform(struct call *call, json_t *opening, struct error *err)
{
    if (!opening || let_in(call, opening, err) < 0 ||
        !(call->body = link_receive_json(&call->link, LINK_BODY, LINK_JSON_MAX, err)))
        return -1;
    if (has(WAKES))
        TRY(wake(call));
    return operation->run(call);
}

/* The process ends with this, so nothing is freed. */
void worker_serve(int fd)
{
    static struct call call = {.link = LINK_INIT};
    struct error *err = api_error();

    call.link.fd = fd;
    record = (struct record){.key = call.key.id, .sandbox = call.id.text, .start = clock_now()};

    bool failed =
        perform(&call, link_receive_json(&call.link, LINK_CALL, LINK_CALL_MAX, err), err) < 0;
    bool disposes = has(DISPOSES) && call.sandbox;
    ledger_release();
    if (disposes)
        ledger_promise_room();
    if (failed && err->code == ESRCH && hibernation_is_stored(call.id.text))
        err->code = FAULT_CONFLICT;
    if (failed && err->code < FAULT_INVALID) {
        if (err->code != EINVAL)
            err->hint[0] = '\0'; /* it would speak of the command line */
        err->code = fault_for(err->code);
    }
    finish(failed ? err->code : 0);
    link_send_json(&call.link, failed ? LINK_FAULT : LINK_END,
                   failed ? fault_describe(err) : call.result, err);

    if (disposes && dayfly_kill(call.sandbox) == 0)
        ledger_forget(call.id.text);

    /* The sandbox is in use for as long as the front keeps a tunnel. */
    if (!failed && has(TUNNEL))
        io_wait(fd, POLLRDHUP, NEVER);
}
