#include "sandbox/launch.h"

#include <errno.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/spawn.h"
#include "base/text.h"
#include "sandbox/berth.h"
#include "store/disk_space.h"
#include "store/home.h"
#include "store/nameless.h"
#include "store/registry.h"

static json_t *describe(const dayfly_sandbox *sandbox, const struct launch *launch, bool in_berth)
{
    uint64_t ttl_ms = launch->ttl_ms ? launch->ttl_ms : DEFAULT_TTL_MS;

    return json_pack(
        "{ss ss sb sb sI sI sb sb}", "op", "start", "id", sandbox->id.text, "cold", launch->cold,
        "for_bake", launch->for_bake, "ttl_ms", (json_int_t)(ttl_ms > INT64_MAX ? 0 : ttl_ms),
        "created", (json_int_t)launch->created, "boot", launch->boot_top != NULL,
        "in_callers_cgroup", in_berth || (launch->flags & DAYFLY_CREATE_IN_CALLERS_CGROUP));
}

static int open_start_files(struct fd_list *files, const struct launch *launch, struct error *err)
{
    int *fds = files->fds;

    *files = (struct fd_list){{-1, -1, -1, -1, -1}, START_FD_COUNT};
    TRY(fds[START_RUN_DIRECTORY] = home_open(HOME_RUN, err));
    TRY(fds[START_DISKS] = home_open(HOME_DISKS, err));
    TRY(fds[START_VMM] = installed_open(INSTALLED_VMM, err));
    TRY(fds[START_GATEWAY] = installed_open(INSTALLED_HELPER("gateway"), err));
    if (!launch->boot_top)
        return fds[START_TOP_LAYER] = nameless_make(fds[START_DISKS], err);
    fds[START_TOP_LAYER] = fcntl(*launch->boot_top, F_DUPFD_CLOEXEC, 0);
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
    spawn_reap(pid); /* it goes on in a child of its own */
    return 0;
}

/* The reserve is for the sandboxes that exist, so one that is being woken is let through. */
static int add_disk_reserve(json_t *request, const struct launch *launch, int disks,
                            struct error *err)
{
    uint64_t reserve;

    TRY(disk_reserve_find(disks, &reserve, err));
    if (!launch->id)
        TRY(disk_reserve_check(disks, reserve, err));
    json_object_set_new(request, "disk_reserve", json_integer((json_int_t)reserve));
    return 0;
}

/* The request waits in the socket, so the keeper need not wait for us. */
static int start_keeper(dayfly_sandbox *sandbox, const struct launch *launch,
                        const struct berth *berth, struct error *err)
{
    AUTO(fd_list_close) struct fd_list files = {0};
    AUTO_JSON *request = describe(sandbox, launch, berth != NULL);
    int ends[2];

    TRY(open_start_files(&files, launch, err));
    TRY(add_disk_reserve(request, launch, files.fds[START_DISKS], err));
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "cannot make a socket for the keeper");
    sandbox->keeper = ends[0];

    AUTO_CLOSE int theirs = ends[1];
    TRY(snapshot_send(launch->from, sandbox->keeper, json_incref(request), files, err));
    return berth ? berth_start_keeper(berth, theirs, err)
                 : launch_keeper(sandbox->id.text, theirs, err);
}

dayfly_sandbox *launch_begin(const struct launch *launch, struct error *err)
{
    AUTO_LAUNCHED *sandbox = sandbox_allocate(err);

    if (!sandbox)
        return NULL;
    sandbox->launching = true;
    sandbox->timings.template_opened = clock_now();

    const struct berth *berth = launch->for_bake ? NULL : berths_take();
    const char *id = berth ? berth->id.text : launch->id;
    if (id)
        text_copy(sandbox->id.text, sizeof sandbox->id.text, id);
    if ((!id && sandbox_id_make(&sandbox->id, err) < 0) ||
        start_keeper(sandbox, launch, berth, err) < 0)
        return NULL;
    sandbox->timings.keeper_started = clock_now();
    return sandbox_take(&sandbox);
}

int launch_await(dayfly_sandbox *sandbox, struct error *err)
{
    AUTO_CLOSE int run = home_find(HOME_RUN);
    AUTO_JSON *answer =
        message_receive(sandbox->keeper, deadline_in_ms(KEEPER_PATIENCE_MS), NULL, err);

    if (!answer)
        return -1;
    sandbox->timings.restored = clock_now();
    sandbox->folder = folder_open(run, sandbox->id.text);
    if (sandbox->folder >= 0)
        return 0;
    error_record_errno(err, "cannot open the sandbox's folder");
    message_peek_ending(sandbox->keeper, 0, err);
    return -1;
}

static void sweep_some(char digit)
{
    AUTO_CLOSE int run = home_find(HOME_RUN);
    AUTO_CLOSE int disks = home_find(HOME_DISKS);

    registry_sweep_some(run, digit);
    registry_sweep_some(disks, digit);
}

dayfly_sandbox *launch_run(const struct launch *launch, struct error *err)
{
    AUTO_LAUNCHED *sandbox = launch_begin(launch, err);

    if (!sandbox)
        return NULL;
    sweep_some(sandbox->id.text[0]);
    return launch_await(sandbox, err) < 0 ? NULL : sandbox_take(&sandbox);
}

/* The keeper knows its creator by this connection. */
static int tell_keeper(dayfly_sandbox *sandbox, const char *operation, bool is_answered,
                       struct error *err)
{
    if (message_send(sandbox->keeper, json_pack("{ss}", "op", operation), NULL, err) < 0) {
        message_peek_ending(sandbox->keeper, 0, err);
        return -1;
    }

    AUTO_JSON *answer =
        is_answered ? message_receive(sandbox->keeper, NEVER, NULL, err) : json_null();
    return answer ? 0 : -1;
}

int launch_store(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err)
{
    bool is_due = launch->ttl_ms > INT64_MAX && launch->created != 0;

    return is_due ? tell_keeper(sandbox, "store", true, err) : 0;
}

/* Only a release that stores or removes something can fail, so only that one waits for an answer.
 */
int launch_release(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err)
{
    bool stores = launch->ttl_ms > INT64_MAX || launch->created != 0;

    if (!(launch->flags & DAYFLY_CREATE_ATTACHED))
        TRY(tell_keeper(sandbox, stores ? "take_over" : "release", stores, err));
    sandbox->launching = false;
    return 0;
}

void launch_abandon(dayfly_sandbox **sandbox)
{
    if (*sandbox) {
        sandbox_abandon(*sandbox);
        berths_give_back((*sandbox)->id.text);
    }
    sandbox_release(sandbox);
}
