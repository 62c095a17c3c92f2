/* Hibernating a sandbox, and waking one that is hibernated or stopped. */
#include <errno.h>

#include "base/text.h"
#include "sandbox/agent.h"
#include "sandbox/overrides.h"
#include "sandbox/template/cold.h"
#include "sandbox/trust.h"
#include "store/dormant.h"

int dayfly_hibernate_with(dayfly_sandbox *sandbox, uint64_t flags)
{
    struct error *err = last_error();

    TRY(api_check_flags(flags, DAYFLY_HIBERNATE_COLD, err));

    if (sandbox->dormant)
        return 0;

    AUTO_CLOSE int store = home_open(HOME_HIBERNATED, err);
    TRY(store);
    struct keeper_call call = {flags ? "hibernate_cold" : "hibernate",
                               json_pack("{sb}", "cold", flags != 0), .fds = {{store}, 1},
                               .timeout_ms = UINT64_MAX};

    /* The keeper may report the sandbox's end instead of answering, for example if another caller
     * hibernated it first. */
    if (sandbox_tell(sandbox, call, err) < 0 && !sandbox_was_hibernated(sandbox, err))
        return error_wrap(err, "cannot hibernate the sandbox");
    return sandbox_await_removal(sandbox, deadline_in_ms(KEEPER_TIMEOUT_MS), err);
}

int dayfly_hibernate(dayfly_sandbox *sandbox)
{
    return dayfly_hibernate_with(sandbox, 0);
}

static bool was_stored_cold(const char *id)
{
    AUTO(record_free) struct record record = RECORD_INIT;

    dormant_describe(&record, id, &(struct error){0});
    return record.spec.lifecycle.next_wake == NEXT_WAKE_COLD;
}

/* Waits for the sandbox's previous keeper, or that of a failed wake, which may still be exiting. */
static int await_old_keeper(const char *id, struct error *err)
{
    AUTO_CLOSE int run = home_find(HOME_RUN);
    int64_t deadline = deadline_in_ms(KEEPER_TIMEOUT_MS);

    for (dayfly_sweep(); folder_has(run, id); dayfly_sweep()) {
        if (clock_now() > deadline)
            return error_set(err, ETIMEDOUT, "the sandbox's last keeper does not finish");
        usleep(SANDBOX_RETRY_US);
    }
    return 0;
}

/* The stored form stays as it is until the new keeper takes over, so a failure loses nothing. */
static dayfly_sandbox *wake_locked(const struct dormant_lock *lock, const char *id,
                                   const struct dayfly_wake_options *options, bool bare,
                                   struct error *err)
{
    AUTO(snapshot_close) struct snapshot from = SNAPSHOT_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};
    bool cold = options->flags & DAYFLY_WAKE_COLD || lock->dormancy == DORMANT_STOPPED ||
                was_stored_cold(id);
    struct progress progress = {options->progress, options->context};
    int64_t started = clock_now();

    if (await_old_keeper(id, err) < 0 || dormant_open(&from, &manifest, lock, id, cold, err) < 0 ||
        overrides_apply(&(struct overrides){.ceiling = options->ceiling}, &from, err) < 0)
        return NULL;

    struct launch launch = {
        &from, .ttl_ms = manifest.ttl_ms ? options->ttl_ms ?: manifest.ttl_ms : DAYFLY_TTL_NONE,
        .berth = options->berth, .start.created = manifest.created, .bare = bare};
    text_copy(launch.start.id.text, sizeof launch.start.id, id);
    AUTO_LAUNCHED *sandbox = cold ? cold_boot(launch, &progress, err) : launch_run(&launch, err);
    if (!sandbox || (!cold && agent_wake(sandbox, WAKE_AGAIN, err) < 0))
        return NULL;
    if (cold && trust_install(sandbox, err) < 0)
        progress_say(&progress, "%s", err->message);
    if (launch_release(sandbox, &launch, err) < 0)
        return NULL;
    sandbox->timings.started = started;
    return sandbox_take(&sandbox);
}

dayfly_sandbox *dayfly_wake_with(const char *id, const struct dayfly_wake_options *options)
{
    struct error *err = last_error();
    struct dayfly_wake_options known;

    if (api_read_options(&known, sizeof known, options, err) < 0 ||
        api_check_flags(known.flags, DAYFLY_WAKE_COLD, err) < 0)
        return NULL;
    for (bool bare = false;; usleep(SANDBOX_RETRY_US)) {
        AUTO(dormant_unlock) struct dormant_lock lock = DORMANT_LOCK_INIT;
        AUTO_SANDBOX *found = dayfly_open(id);

        if (!found || dayfly_settle(found) == DAYFLY_HANDLE_LIVE)
            return sandbox_take(&found);
        if (!dormant_try_lock(&lock, found->id.text))
            continue;

        dayfly_sandbox *woken = wake_locked(&lock, found->id.text, &known, bare, err);
        if (woken)
            return woken;
        if (!bare && (bare = cold_boot_failed_in_guest(err)))
            continue;
        if (err->code == EBADMSG && lock.dormancy == DORMANT_HIBERNATED && !known.flags)
            error_record_hint(err,
                              "\"dayfly wake --cold %s\" boots it from its disk alone, with its "
                              "files but without its processes",
                              found->id.text);
        error_record_context(err, "cannot wake the sandbox");
        return NULL;
    }
}

dayfly_sandbox *dayfly_wake(const char *id)
{
    return dayfly_wake_with(id, NULL);
}

dayfly_sandbox *dayfly_open_for_use(const char *id)
{
    AUTO_SANDBOX *found = dayfly_open(id);

    if (!found || dayfly_settle(found) != DAYFLY_HANDLE_STALE)
        return sandbox_take(&found);
    return dayfly_wake(found->id.text);
}
