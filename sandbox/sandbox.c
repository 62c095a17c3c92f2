#include "sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"
#include "sandbox/agent.h"
#include "store/dormant.h"
#include "store/ended.h"
#include "store/home.h"

/* A keeper stops listening a little before it says why. */
#define REFUSAL_DELAY_MS 3000
#define KILL_PATIENCE_MS 10000
/* A pause is also how one stops a guest that misbehaves, so it waits only briefly for a sync. */
#define PAUSE_SYNC_MS 2000

dayfly_sandbox *sandbox_allocate(struct error *err)
{
    dayfly_sandbox *sandbox = malloc(sizeof *sandbox);

    if (sandbox)
        *sandbox = (dayfly_sandbox){.folder = -1, .keeper = -1, .spare_connection = -1};
    else
        error_record_errno(err, "cannot allocate a handle");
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

dayfly_sandbox *sandbox_open(int run, const char *id, struct error *err)
{
    AUTO_SANDBOX *sandbox = sandbox_allocate(err);

    if (!sandbox)
        return NULL;
    text_copy(sandbox->id.text, sizeof sandbox->id.text, id);
    sandbox->folder = folder_open(run, id);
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

static dayfly_sandbox *open_dormant(const struct sandbox_id *id, struct error *err)
{
    dayfly_sandbox *sandbox = dormant_check(id->text) ? sandbox_allocate(err) : NULL;

    if (sandbox) {
        sandbox->id = *id;
        sandbox->dormant = true;
    }
    return sandbox;
}

dayfly_sandbox *sandbox_find(const char *prefix, struct error *err)
{
    AUTO_CLOSE int run = home_open(HOME_RUN, err);
    struct sandbox_id id;

    if (run < 0)
        return NULL;
    sandbox_sweep(run);
    if (registry_resolve(prefix, &id, err) < 0)
        return NULL;

    dayfly_sandbox *live = sandbox_open(run, id.text, err);
    if (live || err->code != ENOENT)
        return live;
    /* A wake may have finished between the first two looks. */
    return open_dormant(&id, err) ?: sandbox_open(run, id.text, err);
}

dayfly_sandbox *dayfly_open(const char *id)
{
    struct error *err = last_error();
    dayfly_sandbox *sandbox = sandbox_find(id ?: "", err);

    if (!sandbox && err->code == ENOENT)
        ended_explain(id ?: "", err);
    return sandbox;
}

int sandbox_check_awake(const dayfly_sandbox *sandbox, struct error *err)
{
    if (!sandbox->dormant)
        return 0;

    AUTO_JSON *stopped = dormant_check(sandbox->id.text) == DORMANT_STOPPED
                             ? dormant_describe(sandbox->id.text, err)
                             : NULL;
    const char *cause = json_string_value(json_object_get(stopped, "cause"));
    error_record(err, EBUSY, "the sandbox is %s%s%s", stopped ? "stopped" : "hibernated",
                 cause ? ": " : "", cause ?: "");
    return error_hint(err, "run \"dayfly wake %s\"", sandbox->id.text);
}

/* The ending comes before the mark goes, so the mark is looked at first. */
bool sandbox_settle(const dayfly_sandbox *sandbox)
{
    for (;; usleep(SANDBOX_RETRY_US)) {
        bool settled = faccessat(sandbox->folder, ENTRY_UNSETTLED, F_OK, 0) < 0;

        if (io_wait(sandbox->keeper, POLLIN, 0) >= 0)
            return false;
        if (settled)
            return true;
    }
}

bool sandbox_was_hibernated(const dayfly_sandbox *sandbox, const struct error *err)
{
    return err->code == ESRCH && dormant_check(sandbox->id.text) == DORMANT_HIBERNATED;
}

void sandbox_sweep(int run)
{
    AUTO_CLOSE int disks = home_find(HOME_DISKS);

    registry_sweep(run);
    registry_sweep(disks);
}

void dayfly_sweep(void)
{
    AUTO_CLOSE int run = home_find(HOME_RUN);

    sandbox_sweep(run);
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
static json_t *ask_once(dayfly_sandbox *sandbox, json_t *request, const struct fd_list *fds,
                        struct fd_list *answer_fds, int64_t deadline, struct error *err)
{
    AUTO_CLOSE int fd = socket_connect(sandbox->folder, ENTRY_KEEPER, SOCK_SEQPACKET, err);
    json_t *answer = NULL;

    if (fd >= 0 && message_send(fd, json_incref(request), fds, err) == 0)
        answer = message_receive(fd, deadline, answer_fds, err);
    if (!answer)
        message_peek_ending(sandbox->keeper,
                            err->code == ECONNREFUSED ? deadline_in_ms(REFUSAL_DELAY_MS) : 0, err);
    return answer;
}

json_t *sandbox_ask(dayfly_sandbox *sandbox, json_t *request, const struct fd_list *fds,
                    struct fd_list *answer_fds, int64_t deadline, struct error *err)
{
    AUTO_JSON *owned = request;
    int64_t patience_ns = deadline - clock_now();
    json_t *answer;

    if (sandbox_check_awake(sandbox, err) < 0)
        return NULL;
    while (!(answer = ask_once(sandbox, owned, fds, answer_fds, deadline, err)) &&
           err->code == EINPROGRESS) {
        usleep(SANDBOX_RETRY_US);
        deadline = deadline == NEVER ? NEVER : clock_now() + patience_ns;
    }
    return answer;
}

static int order(dayfly_sandbox *sandbox, json_t *request)
{
    AUTO_JSON *answer =
        sandbox_ask(sandbox, request, NULL, NULL, deadline_in_ms(KEEPER_PATIENCE_MS), last_error());

    return answer ? 0 : -1;
}

int sandbox_pause_at_once(dayfly_sandbox *sandbox)
{
    return order(sandbox, json_pack("{ss}", "op", "pause"));
}

/* A paused guest cannot sync for a snapshot or a hibernation, so it does that now, unless that
 * would mean waiting for a wake. */
int dayfly_pause(dayfly_sandbox *sandbox)
{
    if (faccessat(sandbox->folder, ENTRY_UNSETTLED, F_OK, 0) < 0)
        agent_sync(sandbox, PAUSE_SYNC_MS);
    return sandbox_pause_at_once(sandbox);
}

int dayfly_resume(dayfly_sandbox *sandbox)
{
    return order(sandbox, json_pack("{ss}", "op", "resume"));
}

int dayfly_set_ttl(dayfly_sandbox *sandbox, uint64_t ttl_ms)
{
    if (ttl_ms == 0)
        return error_set(last_error(), EINVAL, "a TTL must be above zero");
    return order(sandbox, json_pack("{ss sI}", "op", "ttl", "ttl_ms",
                                    (json_int_t)(ttl_ms > INT64_MAX ? 0 : ttl_ms)));
}

/* A keeper that crashed has cleaned up nothing, hence the sweep. */
int sandbox_await_removal(dayfly_sandbox *sandbox, int64_t deadline, struct error *err)
{
    if (io_wait(sandbox->keeper, POLLRDHUP, deadline) < 0)
        return error_set(err, ETIMEDOUT, "the sandbox's keeper does not finish");
    dayfly_sweep();
    return 0;
}

void sandbox_abandon(dayfly_sandbox *sandbox)
{
    struct error ignored;

    if (sandbox->keeper >= 0 && shutdown(sandbox->keeper, SHUT_WR) == 0)
        sandbox_await_removal(sandbox, deadline_in_ms(KEEPER_PATIENCE_MS), &ignored);
}

/* The VMM dies with it. While the connection stands, the pid is still the keeper's. */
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
        io_wait(keeper, POLLIN, deadline_in_ms(KEEPER_PATIENCE_MS)) < 0)
        return error_set(err, ETIMEDOUT, "the sandbox's keeper neither answers nor dies");
    return 0;
}

static int kill_live(dayfly_sandbox *sandbox, struct error *err)
{
    AUTO_JSON *answer = sandbox_ask(sandbox, json_pack("{ss}", "op", "kill"), NULL, NULL,
                                    deadline_in_ms(KILL_PATIENCE_MS), err);

    if (!answer && err->code == ETIMEDOUT)
        TRY(kill_keeper(sandbox, err));
    else if (!answer && err->code != ESRCH)
        return -1;
    return sandbox_await_removal(sandbox, deadline_in_ms(KEEPER_PATIENCE_MS), err);
}

/* Since the handle was opened, the sandbox may have been hibernated, and woken with a new keeper.
 */
int dayfly_kill(dayfly_sandbox *sandbox)
{
    struct error *err = last_error();
    const char *id = sandbox->id.text;
    AUTO_CLOSE int run = home_find(HOME_RUN);

    if (!sandbox->dormant)
        TRY(kill_live(sandbox, err));
    for (int64_t deadline = deadline_in_ms(KEEPER_PATIENCE_MS); clock_now() < deadline;
         usleep(SANDBOX_RETRY_US)) {
        AUTO(dormant_unlock) struct dormant_lock lock = DORMANT_LOCK_INIT;
        bool is_stored = dormant_check(id) != NOT_DORMANT;
        AUTO_SANDBOX *woken = sandbox_open(run, id, &(struct error){0});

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
    return message_peek_ending(sandbox->keeper, 0, err) == 1 ? 0 : -1;
}

int dayfly_wait_fd(const dayfly_sandbox *sandbox)
{
    return sandbox->keeper;
}
