#include "sandbox/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/spawn.h"
#include "keeper/sweep.h"
#include "sandbox/berth.h"
#include "store/disk_space.h"
#include "store/nameless.h"

static int open_start_files(struct fd_list *files, const struct launch *launch, struct error *err)
{
    int *fds = files->fds;

    *files = (struct fd_list){{-1, -1, -1, -1, -1}, START_FD_COUNT};
    TRY(fds[START_RUN_DIRECTORY] = home_open(HOME_RUN, err));
    TRY(fds[START_DISKS] = home_open(HOME_DISKS, err));
    TRY(fds[START_VMM] = installed_open(INSTALLED_VMM, err));
    TRY(fds[START_GATEWAY] = installed_open(INSTALLED_HELPER("gateway"), err));
    if (!launch->start.boot)
        return fds[START_TOP_LAYER] = nameless_make(fds[START_DISKS], err);
    fds[START_TOP_LAYER] = fcntl(launch->boot_top, F_DUPFD_CLOEXEC, 0);
    return fds[START_TOP_LAYER] < 0 ? error_errno(err, "cannot pass the disk on") : 0;
}

int launch_keeper(const char *id, int keepers_end, struct error *err)
{
    struct short_id shown = sandbox_id_shorten(id);
    char path[PATH_MAX], home[PATH_MAX];

    installed_path(INSTALLED_HELPER("keeper"), path);
    home_setting(home);

    char *arguments[] = {path, shown.text, home, NULL};
    pid_t pid = spawn_start(&(struct spawn){arguments, (char *[]){NULL}, -1, keepers_end}, err);
    TRY(pid);
    spawn_reap(pid); /* it forks the keeper, and exits at once */
    return 0;
}

/* Fills in the rest of the start request. The disk reserve is kept for existing sandboxes, so a
 * sandbox that is being woken may use it. */
static int complete_request(struct start_request *start, const struct launch *launch, int disks,
                            struct error *err)
{
    start->ttl_ms = ttl_is_none(launch->ttl_ms) ? 0 : launch->ttl_ms ?: DAYFLY_TTL_DEFAULT_MS;
    start->in_callers_cgroup = launch->berth || launch->flags & DAYFLY_CREATE_IN_CALLERS_CGROUP;
    if (launch->berth && start_is_wake(start) &&
        strcmp(launch->berth->id.text, start->id.text) != 0)
        return error_set(err, EINVAL, "the berth is for another sandbox");
    if (launch->berth)
        start->id = launch->berth->id;
    TRY(start->id.text[0] ? 0 : sandbox_id_make(&start->id, err));
    TRY(disk_reserve_find(disks, &start->disk_reserve, err));
    return start_is_wake(start) ? 0 : disk_reserve_check(disks, start->disk_reserve, err);
}

/* The start request is queued in the socket before the keeper starts, so the keeper never waits for
 * us. */
static int start_keeper(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err)
{
    AUTO(fd_list_close) struct fd_list files = {0};
    AUTO_CLOSE int theirs = -1;
    struct start_request start = launch->start;

    TRY(open_start_files(&files, launch, err));
    TRY(complete_request(&start, launch, files.fds[START_DISKS], err));
    sandbox->id = start.id;
    TRY(sandbox->keeper = socket_pair(SOCK_SEQPACKET, &theirs, err));
    TRY(snapshot_send(launch->from, sandbox->keeper,
                      json_write_fields(start_request_fields, &start), files, err));
    return launch->berth ? berth_start_keeper(launch->berth, theirs, err)
                         : launch_keeper(sandbox->id.text, theirs, err);
}

dayfly_sandbox *launch_begin(const struct launch *launch, struct error *err)
{
    AUTO_LAUNCHED *sandbox = sandbox_allocate();

    if (!sandbox)
        return NULL;
    sandbox->launching = true;
    sandbox->timings.template_opened = clock_now();
    if (start_keeper(sandbox, launch, err) < 0)
        return NULL;
    sandbox->timings.keeper_started = clock_now();
    return sandbox_take(&sandbox);
}

int launch_await(dayfly_sandbox *sandbox, struct error *err)
{
    AUTO_JSON *answer =
        keeper_receive(sandbox->keeper, deadline_in_ms(KEEPER_TIMEOUT_MS), NULL, err);

    if (!answer)
        return -1;
    sandbox->timings.restored = clock_now();
    sandbox->folder = home_find_entry(HOME_RUN, sandbox->id.text);
    if (sandbox->folder >= 0)
        return 0;
    error_record_errno(err, "cannot open the sandbox's folder");
    keeper_peek_ending(sandbox->keeper, 0, err);
    return -1;
}

dayfly_sandbox *launch_run(const struct launch *launch, struct error *err)
{
    AUTO_LAUNCHED *sandbox = launch_begin(launch, err);

    if (!sandbox)
        return NULL;
    sweep_home(sandbox->id.text[0]);
    return launch_await(sandbox, err) < 0 ? NULL : sandbox_take(&sandbox);
}

/* Sends a request on the sandbox's first connection, because that is how the keeper recognizes its
 * creator. */
static int tell_keeper(dayfly_sandbox *sandbox, const char *operation, bool is_answered,
                       struct error *err)
{
    if (message_send(sandbox->keeper, json_pack("{ss}", "op", operation), NULL, err) < 0) {
        keeper_peek_ending(sandbox->keeper, 0, err);
        return -1;
    }

    AUTO_JSON *answer =
        is_answered ? keeper_receive(sandbox->keeper, NEVER, NULL, err) : json_null();
    return answer ? 0 : -1;
}

int launch_store(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err)
{
    bool is_due = ttl_is_none(launch->ttl_ms) && start_is_wake(&launch->start);

    return is_due ? tell_keeper(sandbox, "store", true, err) : 0;
}

/* A release can fail only if it stores or removes something, so only then does it wait for an
 * answer. */
int launch_release(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err)
{
    bool stores = ttl_is_none(launch->ttl_ms) || start_is_wake(&launch->start);

    if (!(launch->flags & DAYFLY_CREATE_ATTACHED))
        TRY(tell_keeper(sandbox, stores ? "take_over" : "release", stores, err));
    sandbox->launching = false;
    return 0;
}

void launch_abandon(dayfly_sandbox **sandbox)
{
    if (*sandbox && (*sandbox)->keeper >= 0 && shutdown((*sandbox)->keeper, SHUT_WR) == 0)
        sandbox_await_removal(*sandbox, deadline_in_ms(KEEPER_TIMEOUT_MS), &(struct error){0});
    sandbox_release(sandbox);
}
