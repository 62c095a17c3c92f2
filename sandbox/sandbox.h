/* The handle behind dayfly_sandbox. */
#pragma once

#include <stdatomic.h>

#include "sandbox/api.h"
#include "sandbox/message.h"
#include "sandbox/registry.h"

#define KEEPER_PATIENCE_MS 60000

struct dayfly_sandbox {
    struct sandbox_id id;
    bool hibernated; /* when it was opened; it then has no descriptors */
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

/* Opens a sandbox by its whole id. */
dayfly_sandbox *sandbox_open(int run, const char *id, struct error *err);

/* Takes `request` over, and returns the keeper's answer, or NULL. */
json_t *sandbox_ask(dayfly_sandbox *sandbox, json_t *request, const struct fd_list *fds,
                    struct fd_list *answer_fds, int64_t deadline, struct error *err);

/* The same for a request that takes a snapshot. It waits for its turn, and then for as long as
 * the writing takes. */
json_t *sandbox_ask_patiently(dayfly_sandbox *sandbox, json_t *request, const struct fd_list *fds,
                              struct fd_list *answer_fds, struct error *err);

/* Ends an attached sandbox after a failure, and waits until nothing of it is left. */
void sandbox_abandon(dayfly_sandbox *sandbox);

/* Waits until nothing of a sandbox that is ending is left. */
int sandbox_await_removal(dayfly_sandbox *sandbox, int64_t deadline, struct error *err);

/* Fails with EBUSY for a handle of a hibernated sandbox. */
int sandbox_check_awake(const dayfly_sandbox *sandbox, struct error *err);

/* Removes what crashes have left in `run` and in HOME_DISKS. */
void sandbox_sweep(int run);
