/* The handle behind dayfly_sandbox. */
#pragma once

#include <stdatomic.h>

#include "base/message.h"
#include "sandbox/api.h"
#include "store/registry.h"

#define KEEPER_PATIENCE_MS 60000
/* Between two looks at a sandbox that another process is changing. */
#define SANDBOX_RETRY_US 10000

struct dayfly_sandbox {
    struct sandbox_id id;
    bool dormant;   /* hibernated or stopped when it was opened; it then has no descriptors */
    bool launching; /* from launch_begin to launch_release, while nobody else may use it */
    /* Set once a request may have got to the agent, or a fork has copied the guest. A call that
     * failed before that can be made again. */
    atomic_bool reached_guest;
    int folder;
    int keeper; /* on which its ending arrives; an attached sandbox dies when this closes */
    atomic_int spare_connection; /* to the agent, for the next request; or -1 */
    struct dayfly_timings timings;
};

#define AUTO_SANDBOX AUTO(sandbox_release) dayfly_sandbox
void sandbox_release(dayfly_sandbox **sandbox);

static inline dayfly_sandbox *sandbox_take(dayfly_sandbox **sandbox)
{
    dayfly_sandbox *taken = *sandbox;

    *sandbox = NULL;
    return taken;
}

dayfly_sandbox *sandbox_allocate(struct error *err);

/* Opens a live sandbox by its whole id. */
dayfly_sandbox *sandbox_open(int run, const char *id, struct error *err);

/* As dayfly_open, but does not search the ended sandboxes for the cause of a failure. */
dayfly_sandbox *sandbox_find(const char *prefix, struct error *err);

/* Waits while a live sandbox is being hibernated or woken. False if its keeper has ended. */
bool sandbox_settle(const dayfly_sandbox *sandbox);

/* True if that error says that the sandbox's keeper has ended, and the sandbox is hibernated. */
bool sandbox_was_hibernated(const dayfly_sandbox *sandbox, const struct error *err);

/* Takes `request` over, and returns the keeper's answer, or NULL. A request that must wait for its
 * turn, as during a snapshot, does so, and that time does not count toward the deadline. */
json_t *sandbox_ask(dayfly_sandbox *sandbox, json_t *request, const struct fd_list *fds,
                    struct fd_list *answer_fds, int64_t deadline, struct error *err);

/* Hands a keeper's answer to "inspect", or a record, to the callback. */
int sandbox_report(json_t *message, dayfly_info_fn *report, void *context, struct error *err);

/* True if the record has all that sandbox_report needs, and each value is of the right kind. */
bool sandbox_can_report(json_t *record);

/* As dayfly_pause, but does not let the guest sync first. */
int sandbox_pause_at_once(dayfly_sandbox *sandbox);

/* Ends an attached sandbox after a failure, and waits until nothing of it is left. */
void sandbox_abandon(dayfly_sandbox *sandbox);

/* Waits until nothing of a sandbox that is ending is left. */
int sandbox_await_removal(dayfly_sandbox *sandbox, int64_t deadline, struct error *err);

/* Fails with EBUSY for a handle of a hibernated or a stopped sandbox. */
int sandbox_check_awake(const dayfly_sandbox *sandbox, struct error *err);

/* Removes what crashes have left in `run` and in HOME_DISKS. */
void sandbox_sweep(int run);
