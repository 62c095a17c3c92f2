/* Checkpoints, a sandbox's origin, and restoring a sandbox in place. */
#include "store/checkpoints.h"

#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "sandbox/overrides.h"
#include "sandbox/sandbox.h"
#include "sandbox/snapshots.h"
#include "sandbox/trust.h"

_Static_assert(DAYFLY_CHECKPOINTS_MAX == CHECKPOINTS_MAX, "dayfly.h states the limit");

int dayfly_checkpoint_create(dayfly_sandbox *sandbox, struct dayfly_checkpoint *made)
{
    struct error *err = last_error();
    AUTO_JSON *answer =
        sandbox_ask(sandbox, (struct keeper_call){"checkpoint", .timeout_ms = UINT64_MAX}, err);

    if (!answer)
        return error_wrap(err, "cannot take a checkpoint");
    sandbox->guest_requests++;
    text_copy(made->id, sizeof made->id, json_get_string(answer, "name") ?: "");
    text_to_number(made->id, INT64_MAX, &made->taken_ms);
    return 0;
}

/* Waits until the keeper has written its latest checkpoint. The answer has the cause of the last
 * failure to write one. */
static json_t *await_checkpoints(dayfly_sandbox *sandbox)
{
    struct keeper_call call = {"await_checkpoints", .timeout_ms = UINT64_MAX};

    return sandbox_ask(sandbox, call, &(struct error){0});
}

static int explain_absence(json_t *answer, const char *id, struct error *err)
{
    const char *failure = json_get_string(json_object_get(answer, "failures"), id ?: "");

    if (failure)
        return error_set(err, ENOENT, "checkpoint %s could not be written: %s", id, failure);
    return error_set(err, ENOENT, "the sandbox has no checkpoint \"%.40s\"; it keeps its latest %d",
                     id ?: "", CHECKPOINTS_MAX);
}

int dayfly_checkpoint_list(dayfly_sandbox *sandbox, dayfly_checkpoint_fn *report, void *context)
{
    AUTO(home_listing_free) struct home_listing listing = {0};
    struct error *err = last_error();

    json_decref(await_checkpoints(sandbox));

    AUTO_CLOSE int folder = home_find_entry(HOME_CHECKPOINTS, sandbox->id.text);
    if (folder < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot list the checkpoints");
    TRY(checkpoints_list(&listing, folder, err));
    for (int i = 0; i < listing.count; i++) {
        struct dayfly_checkpoint one;

        text_copy(one.id, sizeof one.id, listing.entries[i]->d_name);
        text_to_number(one.id, INT64_MAX, &one.taken_ms);
        TRY(api_check_callback(report(context, &one), err));
    }
    return 0;
}

int dayfly_checkpoint_remove(dayfly_sandbox *sandbox, const char *id)
{
    struct error *err = last_error();
    bool is_origin = id && strcmp(id, CHECKPOINT_ORIGIN) == 0;

    if (is_origin && !sandbox->dormant)
        TRY(sandbox_tell(sandbox, (struct keeper_call){"drop_origin"}, err));

    AUTO_JSON *answer = await_checkpoints(sandbox);
    AUTO_CLOSE int folder = home_find_entry(HOME_CHECKPOINTS, sandbox->id.text);
    AUTO_CLOSE int disks = home_open(HOME_DISKS, err);

    TRY(disks);
    if ((is_origin || checkpoint_name_is_valid(id)) && folder_has(folder, id))
        return stored_remove(disks, folder, id, err);
    return is_origin ? 0 : explain_absence(answer, id, err);
}

static int open_checkpoint(struct snapshot *files, dayfly_sandbox *sandbox, const char *id,
                           struct error *err)
{
    if (!checkpoint_name_is_valid(id))
        return explain_absence(NULL, id, err);
    if (checkpoint_open(files, sandbox->id.text, id, err) == 0)
        return 0;
    if (err->code != ENOENT)
        return error_wrap(err, "checkpoint %s", id);

    AUTO_JSON *answer = await_checkpoints(sandbox);
    if (checkpoint_open(files, sandbox->id.text, id, err) == 0)
        return 0;
    return err->code == ENOENT ? explain_absence(answer, id, err) : -1;
}

dayfly_snapshot *dayfly_checkpoint_open(dayfly_sandbox *sandbox, const char *id)
{
    dayfly_snapshot snapshot = OPEN_SNAPSHOT_INIT;

    return snapshot_hand_out(&snapshot,
                             open_checkpoint(&snapshot.files, sandbox, id, last_error()));
}

/* A keeper has the origin until the first hibernation, which stores it. */
static int open_origin(struct snapshot *files, dayfly_sandbox *sandbox, struct error *err)
{
    AUTO(fd_list_close) struct fd_list fds = {0};

    if (checkpoint_open(files, sandbox->id.text, CHECKPOINT_ORIGIN, err) == 0)
        return 0;
    if (err->code != ENOENT)
        return error_wrap(err, "the sandbox's origin");

    AUTO_JSON *answer =
        sandbox_ask(sandbox, (struct keeper_call){"origin", .answer_fds = &fds}, err);
    if (answer)
        return snapshot_receive(files, answer, &fds, err);
    if (err->code != ENOENT)
        return -1;
    return error_set(
        err, ENOENT,
        "the sandbox has booted from its disk, or no longer has the state that it started "
        "from; compare it with a snapshot or a checkpoint");
}

dayfly_snapshot *dayfly_snapshot_origin(dayfly_sandbox *sandbox)
{
    dayfly_snapshot snapshot = OPEN_SNAPSHOT_INIT;

    return snapshot_hand_out(&snapshot, open_origin(&snapshot.files, sandbox, last_error()));
}

int dayfly_restore(dayfly_sandbox *sandbox, dayfly_snapshot *snapshot)
{
    struct error *err = last_error();
    struct keeper_call call = {"restore", json_object(), .timeout_ms = UINT64_MAX};
    AUTO_CLOSE int policy = -1;

    if (overrides_apply(&(struct overrides){0}, &snapshot->files, err) < 0 ||
        snapshot_reopen(&snapshot->files, err) < 0 ||
        (policy = snapshot_pack(&snapshot->files, call.arguments, &call.fds, err)) < 0) {
        json_decref(call.arguments);
        return error_wrap(err, "cannot restore the sandbox");
    }
    if (sandbox_tell(sandbox, call, err) < 0)
        return error_wrap(err, "cannot restore the sandbox");
    sandbox->guest_requests++;
    return trust_install(sandbox, err) < 0 ? error_wrap(err, "the sandbox is restored") : 0;
}

int dayfly_promote(dayfly_sandbox *sandbox)
{
    return sandbox_tell(sandbox, (struct keeper_call){"promote"}, last_error());
}
