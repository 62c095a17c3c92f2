#include "sandbox/fork.h"

#include <errno.h>
#include <sched.h>

#include "base/clock.h"
#include "sandbox/agent.h"
#include "sandbox/launch.h"
#include "sandbox/overrides.h"

#define HEAD_START_MAX 8

/* How many children start at once. With more than there are processors, those that wait for the
 * kernel's network lock spin, and hold up the one that has it. */
static size_t head_start(void)
{
    cpu_set_t allowed;

    if (sched_getaffinity(0, sizeof allowed, &allowed) < 0)
        return HEAD_START_MAX;
    return MIN(HEAD_START_MAX, (size_t)CPU_COUNT(&allowed));
}

int64_t fork_freeze(dayfly_sandbox *parent, struct snapshot *snapshot, struct error *err)
{
    AUTO(fd_list_close) struct fd_list files = {0};
    AUTO_JSON *answer =
        sandbox_ask(parent, json_pack("{ss}", "op", "fork"), NULL, &files, NEVER, err);

    if (!answer || snapshot_receive(snapshot, answer, &files, err) < 0)
        return -1;
    parent->reached_guest = true;
    return json_integer_value(json_object_get(answer, "pause_ns"));
}

static int start_children(struct snapshot *from, const struct dayfly_fork_options *options,
                          dayfly_sandbox **children, size_t count, struct error *err)
{
    struct launch launch = {from, options->flags, options->ttl_ms};
    size_t ahead = head_start();

    for (size_t begun = 0, awake = 0; awake < count; awake++) {
        for (; begun < MIN(count, awake + ahead); begun++) {
            TRY(snapshot_reopen(from, err));
            if (!(children[begun] = launch_begin(&launch, err)))
                return -1;
        }
        TRY(launch_await(children[awake], err));
        TRY(agent_wake(children[awake], WAKE_COPY, err));
    }
    for (size_t i = 0; i < count; i++)
        TRY(launch_release(children[i], &launch, err));
    return 0;
}

/* Some may have been released already, so closing them would not do. */
static void destroy_children(dayfly_sandbox **children, size_t count, struct error *err)
{
    struct error cause = *err;

    for (size_t i = 0; i < count && children[i]; i++) {
        message_send(children[i]->keeper, json_pack("{ss}", "op", "kill"), NULL, err);
        launch_abandon(&children[i]);
    }
    *err = cause;
}

static int start_all(struct snapshot *from, const struct overrides *overrides,
                     const struct dayfly_fork_options *options, dayfly_sandbox **children,
                     size_t count, struct error *err)
{
    TRY(overrides_apply(overrides, from, err));
    if (start_children(from, options, children, count, err) == 0)
        return 0;
    destroy_children(children, count, err);
    return -1;
}

int fork_from(struct snapshot *from, const struct dayfly_fork_options *options,
              dayfly_sandbox **children, size_t count, struct error *err)
{
    AUTO(overrides_free) struct overrides overrides = {0};

    TRY(overrides_read(&overrides, options->labels, options->egress, err));
    return start_all(from, &overrides, options, children, count, err);
}

static int fork_into(dayfly_sandbox *parent, const struct dayfly_fork_options *options,
                     dayfly_sandbox **children, size_t count, struct error *err)
{
    AUTO(snapshot_close) struct snapshot from = SNAPSHOT_INIT;
    AUTO(overrides_free) struct overrides overrides = {0};
    int64_t started = clock_now();

    TRY(api_check_flags(options->flags, LAUNCH_FLAGS, err));
    TRY(overrides_read(&overrides, options->labels, options->egress, err));

    int64_t paused_for = fork_freeze(parent, &from, err);
    TRY(paused_for);
    TRY(start_all(&from, &overrides, options, children, count, err));
    for (size_t i = 0; i < count && children[i]; i++) {
        children[i]->timings.started = started;
        children[i]->timings.parent_paused_for = paused_for;
    }
    return 0;
}

int dayfly_fork(dayfly_sandbox *parent, const struct dayfly_fork_options *options,
                dayfly_sandbox **children, size_t count)
{
    struct error *err = last_error();
    struct dayfly_fork_options known;

    if (!children || count == 0 || count > DAYFLY_FORK_MAX)
        return error_set(err, EINVAL, "a fork has 1 to %d children", DAYFLY_FORK_MAX);
    for (size_t i = 0; i < count; i++)
        children[i] = NULL;
    if (api_read_options(&known, sizeof known, options, err) < 0 ||
        fork_into(parent, &known, children, count, err) < 0)
        return error_wrap(err, "cannot fork the sandbox");
    return 0;
}
