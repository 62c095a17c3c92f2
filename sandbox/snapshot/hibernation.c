#include "sandbox/snapshot/hibernation.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/folder.h"
#include "sandbox/agent.h"
#include "sandbox/launch.h"
#include "sandbox/snapshot/stored.h"
#include "sandbox/wishes.h"

#define RETRY_US 5000

json_t *hibernation_describe(const char *id, struct error *err)
{
    AUTO(manifest_free) struct manifest manifest = {0};
    AUTO_CLOSE int store = home_find(HOME_HIBERNATED);
    AUTO_CLOSE int folder = folder_open(store, id);

    if (folder < 0) {
        error_record(err, ENOENT, "the sandbox is not hibernated any more");
        return NULL;
    }
    if (manifest_read(&manifest, folder, err) < 0) {
        err->code = EBADMSG;
        return NULL;
    }

    json_t *answer = json_incref(manifest.document);
    json_object_update_new(answer, json_pack("{ss ss sI}", "id", id, "state", "hibernated",
                                             "disk_used_bytes", (json_int_t)manifest.layer_bytes));
    if (manifest.ttl_ms)
        json_object_set_new(answer, "ttl_left_ms", json_integer((json_int_t)manifest.ttl_ms));
    return answer;
}

bool hibernation_is_stored(const char *id)
{
    AUTO_CLOSE int store = home_find(HOME_HIBERNATED);

    return faccessat(store, id, F_OK, 0) == 0;
}

/* Returns the descriptor that holds the lock, or -1 if the sandbox is not hibernated. */
static int lock(int store, const char *id)
{
    for (;;) {
        AUTO_CLOSE int folder = folder_open(store, id);

        if (folder < 0 || TEMP_FAILURE_RETRY(flock(folder, LOCK_EX)) < 0)
            return -1;

        AUTO_CLOSE int present = folder_open(store, id);
        if (file_is_same(folder, present))
            return fd_take(&folder);
    }
}

int hibernation_discard(const char *id, struct error *err)
{
    AUTO_CLOSE int store = home_find(HOME_HIBERNATED);
    AUTO_CLOSE int locked = lock(store, id);

    if (locked < 0)
        return 0;

    AUTO_CLOSE int disks = home_open(HOME_DISKS, err);
    return disks < 0 ? -1 : stored_remove(disks, store, id, err);
}

int dayfly_hibernate(dayfly_sandbox *sandbox)
{
    struct error *err = api_error();

    if (sandbox->hibernated)
        return 0;

    AUTO_CLOSE int store = home_open(HOME_HIBERNATED, err);
    TRY(store);
    AUTO_JSON *answer = sandbox_ask_patiently(sandbox, json_pack("{ss}", "op", "hibernate"),
                                              &(struct fd_list){{store}, 1}, NULL, err);

    /* The ending can come in place of the answer, as when another caller was first. */
    if (!answer && (err->code != ESRCH || !hibernation_is_stored(sandbox->id.text)))
        return error_wrap(err, "cannot hibernate the sandbox");
    return sandbox_await_removal(sandbox, deadline_in_ms(KEEPER_PATIENCE_MS), err);
}

void hibernation_await(dayfly_sandbox *sandbox)
{
    struct error err;

    while (!sandbox->hibernated && faccessat(sandbox->folder, ENTRY_PAUSED, F_OK, 0) == 0) {
        AUTO_JSON *answer = sandbox_ask(sandbox, json_pack("{ss}", "op", "settle"), NULL, NULL,
                                        deadline_in_ms(KEEPER_PATIENCE_MS), &err);

        if (answer || err.code != EINPROGRESS)
            return;
        usleep(RETRY_US);
    }
}

/* The keeper that hibernated it, or that of a wake which failed, may still be ending. */
static int await_vacancy(const char *id, struct error *err)
{
    AUTO_CLOSE int run = home_find(HOME_RUN);
    int64_t deadline = deadline_in_ms(KEEPER_PATIENCE_MS);

    for (sandbox_sweep(run); faccessat(run, id, F_OK, 0) == 0; sandbox_sweep(run)) {
        if (clock_now() > deadline)
            return error_set(err, ETIMEDOUT, "the sandbox's last keeper does not finish");
        usleep(RETRY_US);
    }
    return 0;
}

/* The new keeper removes the folder as it takes over, so no crash leaves both or neither. */
static int wake(const char *id, int store, dayfly_sandbox **woken, struct error *err)
{
    AUTO(snapshot_close) struct snapshot from = SNAPSHOT_INIT;
    AUTO(manifest_free) struct manifest manifest = {0};
    int64_t started = clock_now();

    TRY(stored_find(&from, &manifest, HOME_HIBERNATED, id, err));
    TRY(wishes_apply(&(struct wishes){0}, &from, err));
    TRY(await_vacancy(id, err));

    AUTO_LAUNCHED *sandbox = launch_run(
        &(struct launch){&from, .ttl_ms = manifest.ttl_ms ? manifest.ttl_ms : DAYFLY_TTL_NONE,
                         .id = id, .created = manifest.created},
        err);
    if (!sandbox)
        return -1;
    TRY(agent_wake(sandbox, WAKE_AGAIN, err));
    TRY(message_send(sandbox->keeper, json_pack("{ss}", "op", "take_over"),
                     &(struct fd_list){{store}, 1}, err));

    AUTO_JSON *answer = message_receive(sandbox->keeper, NEVER, NULL, err);
    if (!answer)
        return -1;
    sandbox->timings.started = started;
    *woken = sandbox_take(&sandbox);
    return 0;
}

dayfly_sandbox *dayfly_wake(const char *id)
{
    struct error *err = api_error();
    AUTO_SANDBOX *found = dayfly_open(id);
    dayfly_sandbox *woken = NULL;

    if (!found)
        return NULL;
    hibernation_await(found);

    AUTO_CLOSE int store = home_find(HOME_HIBERNATED);
    AUTO_CLOSE int locked = lock(store, found->id.text);
    if (locked < 0)
        return dayfly_open(found->id.text);
    if (wake(found->id.text, store, &woken, err) < 0)
        error_record_context(err, "cannot wake the sandbox");
    return woken;
}
