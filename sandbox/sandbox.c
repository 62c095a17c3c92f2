#include "sandbox/sandbox.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/io.h"
#include "base/text.h"
#include "keeper/sweep.h"
#include "keeper/vsock.h"
#include "store/dormant.h"
#include "store/ended.h"

/* How long to wait for the cause of a refused connection. A keeper stops listening shortly before
 * it reports why the sandbox ended. */
#define REFUSAL_DELAY_MS 3000
#define KILL_TIMEOUT_MS 10000
/* Users also pause a guest to stop it from misbehaving, so a pause waits only briefly for a
 * sync. */
#define PAUSE_SYNC_MS 2000

dayfly_sandbox *sandbox_allocate(void)
{
    dayfly_sandbox *sandbox = api_allocate(sizeof *sandbox);

    if (sandbox)
        *sandbox = (dayfly_sandbox){.folder = -1, .keeper = -1, .spare_connection = -1};
    return sandbox;
}

void dayfly_close(dayfly_sandbox *sandbox)
{
    if (!sandbox)
        return;

    int spare = sandbox->spare_connection;
    fd_close(&spare);
    fd_close(&sandbox->folder);
    fd_close(&sandbox->keeper);
    free(sandbox);
}

void sandbox_release(dayfly_sandbox **sandbox)
{
    dayfly_close(sandbox_take(sandbox));
}

dayfly_sandbox *sandbox_open(const char *id, struct error *err)
{
    AUTO_SANDBOX *sandbox = sandbox_allocate();

    if (!sandbox)
        return NULL;
    text_copy(sandbox->id.text, sizeof sandbox->id.text, id);
    sandbox->folder = home_find_entry(HOME_RUN, id);
    if (sandbox->folder < 0)
        error_record_errno(err, "cannot open sandbox %s", id);
    else if ((sandbox->keeper =
                  socket_connect(sandbox->folder, ENTRY_KEEPER, SOCK_SEQPACKET, err)) >= 0)
        return sandbox_take(&sandbox);

    if (err->code == ENOENT || err->code == ECONNREFUSED) {
        error_record(err, ENOENT, "there is no sandbox \"%s\"", id);
        error_record_hint(err, "\"dayfly ls\" lists those that are alive");
    }
    return NULL;
}

static dayfly_sandbox *open_dormant(const struct sandbox_id *id)
{
    dayfly_sandbox *sandbox = dormant_check(id->text) ? sandbox_allocate() : NULL;

    if (sandbox) {
        sandbox->id = *id;
        sandbox->dormant = true;
    }
    return sandbox;
}

dayfly_sandbox *dayfly_open(const char *id)
{
    struct error *err = last_error();
    AUTO_CLOSE int run = home_open(HOME_RUN, err);
    dayfly_sandbox *sandbox = NULL;
    struct sandbox_id whole;

    if (run < 0)
        return NULL;
    /* A sweep looks at every sandbox, so a running one is opened without it. */
    if (registry_resolve(id ?: "", &whole, err) == 0 && (sandbox = sandbox_open(whole.text, err)))
        return sandbox;
    dayfly_sweep();
    /* A wake may finish between the checks for a live and a dormant sandbox, so check for a live
     * one again. */
    if (registry_resolve(id ?: "", &whole, err) == 0 &&
        !(sandbox = sandbox_open(whole.text, err)) && err->code == ENOENT)
        sandbox = open_dormant(&whole) ?: sandbox_open(whole.text, err);
    if (!sandbox && err->code == ENOENT)
        ended_explain(id ?: "", err);
    return sandbox;
}

int sandbox_check_awake(const dayfly_sandbox *sandbox, struct error *err)
{
    AUTO(record_free) struct record record = {0};

    if (!sandbox->dormant)
        return 0;

    bool is_stopped = dormant_check(sandbox->id.text) == DORMANT_STOPPED &&
                      dormant_describe(&record, sandbox->id.text, err) == 0;
    error_record(err, EBUSY, "the sandbox is %s%s%s", is_stopped ? "stopped" : "hibernated",
                 record.cause ? ": " : "", record.cause ?: "");
    return error_hint(err, "run \"dayfly wake %s\"", sandbox->id.text);
}

/* A keeper reports the sandbox's end before it removes ENTRY_UNSETTLED, so this checks that file
 * first. */
int dayfly_settle(const dayfly_sandbox *sandbox)
{
    for (; !sandbox->dormant; usleep(SANDBOX_RETRY_US)) {
        bool settled = !folder_has(sandbox->folder, ENTRY_UNSETTLED);

        if (io_wait(sandbox->keeper, POLLIN, 0) >= 0)
            return DAYFLY_HANDLE_STALE;
        if (settled)
            return DAYFLY_HANDLE_LIVE;
    }
    return DAYFLY_HANDLE_DORMANT;
}

uint64_t dayfly_guest_requests(const dayfly_sandbox *sandbox)
{
    return sandbox->guest_requests;
}

bool sandbox_was_hibernated(const dayfly_sandbox *sandbox, const struct error *err)
{
    return err->code == ESRCH && dormant_check(sandbox->id.text) == DORMANT_HIBERNATED;
}

void dayfly_sweep(void)
{
    sweep_home(SWEEP_ALL);
}

const char *dayfly_id(const dayfly_sandbox *sandbox)
{
    return sandbox->id.text;
}

const struct dayfly_timings *dayfly_timings(const dayfly_sandbox *sandbox)
{
    return &sandbox->timings;
}

/* Each request has a connection of its own, so threads need no lock. */
static json_t *ask_once(dayfly_sandbox *sandbox, const struct keeper_call *call, struct error *err)
{
    int64_t deadline = deadline_in_ms(call->timeout_ms ?: KEEPER_TIMEOUT_MS);
    AUTO_CLOSE int fd = socket_connect(sandbox->folder, ENTRY_KEEPER, SOCK_SEQPACKET, err);
    json_t *answer = NULL;

    if (fd >= 0 && message_send(fd, json_incref(call->arguments), &call->fds, err) == 0)
        answer = keeper_receive(fd, deadline, call->answer_fds, err);
    if (!answer)
        keeper_peek_ending(sandbox->keeper,
                           err->code == ECONNREFUSED ? deadline_in_ms(REFUSAL_DELAY_MS) : 0, err);
    return answer;
}

json_t *sandbox_ask(dayfly_sandbox *sandbox, struct keeper_call call, struct error *err)
{
    AUTO_JSON *request = call.arguments = call.arguments ?: json_object();
    json_t *answer;

    if (sandbox_check_awake(sandbox, err) < 0)
        return NULL;
    json_object_set_new(request, "op", json_string(call.operation));
    while (!(answer = ask_once(sandbox, &call, err)) && err->code == EINPROGRESS)
        usleep(SANDBOX_RETRY_US);
    return answer;
}

int sandbox_tell(dayfly_sandbox *sandbox, struct keeper_call call, struct error *err)
{
    AUTO_JSON *answer = sandbox_ask(sandbox, call, err);

    return answer ? 0 : -1;
}

int dayfly_pause_at_once(dayfly_sandbox *sandbox)
{
    return sandbox_tell(sandbox, (struct keeper_call){"pause"}, last_error());
}

/* A paused guest cannot sync its files for a snapshot or a hibernation, so it syncs before the
 * pause, unless that would mean waiting for a wake. */
int dayfly_pause(dayfly_sandbox *sandbox)
{
    if (!folder_has(sandbox->folder, ENTRY_UNSETTLED))
        vsock_sync_guest(sandbox->folder, PAUSE_SYNC_MS);
    return dayfly_pause_at_once(sandbox);
}

int dayfly_resume(dayfly_sandbox *sandbox)
{
    return sandbox_tell(sandbox, (struct keeper_call){"resume"}, last_error());
}

int dayfly_set_ttl(dayfly_sandbox *sandbox, uint64_t ttl_ms)
{
    if (ttl_ms == 0)
        return error_set(last_error(), EINVAL, "a TTL must be above zero");
    json_t *arguments = json_pack("{sI}", "ttl_ms", (json_int_t)(ttl_is_none(ttl_ms) ? 0 : ttl_ms));
    return sandbox_tell(sandbox, (struct keeper_call){"ttl", arguments}, last_error());
}

/* This also sweeps, because a keeper that crashed has not cleaned up. */
int sandbox_await_removal(dayfly_sandbox *sandbox, int64_t deadline, struct error *err)
{
    if (io_wait(sandbox->keeper, POLLRDHUP, deadline) < 0)
        return error_set(err, ETIMEDOUT, "the sandbox's keeper does not finish");
    dayfly_sweep();
    return 0;
}

/* Kills the keeper, and with it the VMM. As long as the connection is open, the pid cannot have
 * been reused. */
static int kill_keeper(dayfly_sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int fd =
        socket_connect(sandbox->folder, ENTRY_KEEPER, SOCK_SEQPACKET | SOCK_NONBLOCK, err);
    struct ucred peer;

    if (fd < 0)
        return err->code == ECONNREFUSED || err->code == ENOENT ? 0 : -1;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) < 0)
        return error_errno(err, "cannot find the sandbox's keeper");

    AUTO_CLOSE int keeper = (int)syscall(SYS_pidfd_open, peer.pid, 0);
    if (io_wait(fd, POLLRDHUP, 0) >= 0)
        return 0;
    if (keeper < 0 || syscall(SYS_pidfd_send_signal, keeper, SIGKILL, NULL, 0) < 0 ||
        io_wait(keeper, POLLIN, deadline_in_ms(KEEPER_TIMEOUT_MS)) < 0)
        return error_set(err, ETIMEDOUT, "the sandbox's keeper neither answers nor dies");
    return 0;
}

static int kill_live(dayfly_sandbox *sandbox, struct error *err)
{
    struct keeper_call call = {"kill", .timeout_ms = KILL_TIMEOUT_MS};

    if (sandbox_tell(sandbox, call, err) < 0 && err->code != ESRCH)
        TRY(err->code == ETIMEDOUT ? kill_keeper(sandbox, err) : -1);
    return sandbox_await_removal(sandbox, deadline_in_ms(KEEPER_TIMEOUT_MS), err);
}

/* Since the handle was opened, the sandbox may have been woken with a new keeper. */
int dayfly_kill(dayfly_sandbox *sandbox)
{
    struct error *err = last_error();
    const char *id = sandbox->id.text;

    if (!sandbox->dormant)
        TRY(kill_live(sandbox, err));
    for (int64_t deadline = deadline_in_ms(KEEPER_TIMEOUT_MS); clock_now() < deadline;
         usleep(SANDBOX_RETRY_US)) {
        AUTO(dormant_unlock) struct dormant_lock lock = DORMANT_LOCK_INIT;
        bool is_stored = dormant_check(id) != NOT_DORMANT;
        AUTO_SANDBOX *woken = sandbox_open(id, &(struct error){0});

        if (woken)
            TRY(kill_live(woken, err));
        else if (!is_stored)
            return 0;
        else if (dormant_try_lock(&lock, id))
            return dormant_discard(&lock, id, err);
    }
    return error_set(err, EBUSY, "another process is waking the sandbox, and does not get on");
}

int dayfly_wait(dayfly_sandbox *sandbox)
{
    struct error *err = last_error();

    TRY(sandbox_check_awake(sandbox, err));
    TRY(sandbox_await_removal(sandbox, NEVER, err));
    return keeper_peek_ending(sandbox->keeper, 0, err) == 1 ? 0 : -1;
}

int dayfly_wait_fd(const dayfly_sandbox *sandbox)
{
    return sandbox->keeper;
}
