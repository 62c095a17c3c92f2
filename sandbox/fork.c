/* Forks: starting copies of a sandbox from its snapshot. */
#include <errno.h>
#include <sched.h>
#include <string.h>

#include "sandbox/agent.h"
#include "sandbox/launch.h"
#include "sandbox/overrides.h"
#include "sandbox/secrets.h"
#include "sandbox/snapshots.h"
#include "sandbox/trust.h"

#define PARALLEL_STARTS_MAX 8

/* Returns how many children to start at once. If there are more than processors, those that wait
 * for the kernel's network lock spin, and slow down the one that holds it. */
static size_t parallel_starts(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return PARALLEL_STARTS_MAX;
    return MIN(PARALLEL_STARTS_MAX, (size_t)CPU_COUNT(&allowed));
}

static int start_children(struct snapshot *from, const struct dayfly_fork_options *options,
                          bool adds_secrets, dayfly_sandbox **children, size_t count,
                          struct error *err)
{
    struct launch launch = {from, options->flags, options->ttl_ms};
    size_t ahead = parallel_starts();

    for (size_t begun = 0, awake = 0; awake < count; awake++) {
        for (; begun < MIN(count, awake + ahead); begun++) {
            TRY(snapshot_reopen(from, err));
            launch.berth = options->berths ? options->berths[begun] : NULL;
            if (!(children[begun] = launch_begin(&launch, err)))
                return -1;
        }
        TRY(launch_await(children[awake], err));
        TRY(agent_wake(children[awake], WAKE_COPY, err));
        TRY(adds_secrets ? trust_install(children[awake], err) : 0);
    }
    for (size_t i = 0; i < count; i++)
        TRY(launch_release(children[i], &launch, err));
    return 0;
}

/* Kills the children explicitly, because closing the handle would not end one that has already been
 * released. */
static void destroy_children(dayfly_sandbox **children, size_t count, struct error *err)
{
    struct error cause = *err;

    for (size_t i = 0; i < count && children[i]; i++) {
        message_send(children[i]->keeper, json_pack("{ss}", "op", "kill"), NULL, err);
        launch_abandon(&children[i]);
    }
    *err = cause;
}

/* Starts the children from the snapshot `from`. If `parent` is not NULL, it first captures `from`
 * from that sandbox. */
static int fork_from(dayfly_snapshot *from, dayfly_sandbox *parent,
                     const struct dayfly_fork_options *given, dayfly_sandbox **children,
                     size_t count)
{
    AUTO(overrides_free) struct overrides overrides = {0};
    struct error *err = last_error();
    struct dayfly_fork_options options;
    int64_t started = clock_now();

    TRY(api_read_options(&options, sizeof options, given, err));
    TRY(api_check_flags(options.flags, LAUNCH_FLAGS, err));
    TRY(overrides_read(&overrides, options.labels, options.egress, err));
    TRY(parent ? snapshot_capture(from, parent, CAPTURE_TO_START, err) : 0);
    TRY(overrides_apply(&overrides, &from->files, err));
    if (start_children(&from->files, &options, secrets_change_adds(overrides.secrets), children,
                       count, err) < 0) {
        destroy_children(children, count, err);
        return -1;
    }
    for (size_t i = 0; i < count && children[i]; i++) {
        children[i]->timings.started = started;
        children[i]->timings.parent_paused_for = from->paused_for;
    }
    return 0;
}

static int clear_children(dayfly_sandbox **children, size_t count)
{
    if (!children || count == 0 || count > DAYFLY_FORK_MAX)
        return error_set(last_error(), EINVAL, "a fork has 1 to %d children", DAYFLY_FORK_MAX);
    memset(children, 0, count * sizeof(dayfly_sandbox *));
    return 0;
}

int dayfly_snapshot_start(dayfly_snapshot *snapshot, const struct dayfly_fork_options *options,
                          dayfly_sandbox **children, size_t count)
{
    TRY(clear_children(children, count));
    return fork_from(snapshot, NULL, options, children, count);
}

int dayfly_fork(dayfly_sandbox *parent, const struct dayfly_fork_options *options,
                dayfly_sandbox **children, size_t count)
{
    AUTO(open_snapshot_close) dayfly_snapshot from = OPEN_SNAPSHOT_INIT;

    TRY(clear_children(children, count));
    if (fork_from(&from, parent, options, children, count) < 0)
        return error_wrap(last_error(), "cannot fork the sandbox");
    return 0;
}
