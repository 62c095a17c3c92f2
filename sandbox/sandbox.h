/* The handle behind dayfly_sandbox, and the steps that creating and baking share. */
#pragma once

#include <stdatomic.h>

#include "sandbox/api.h"
#include "sandbox/message.h"
#include "sandbox/registry.h"
#include "sandbox/template/store.h"

#define KEEPER_PATIENCE_MS 60000

struct dayfly_sandbox {
    struct sandbox_id id;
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

/* Ends an attached sandbox after a failure, and waits until nothing of it is left. */
void sandbox_abandon(dayfly_sandbox *sandbox);

struct launch {
    const struct template *template;
    bool boot;
    int top;               /* an empty file for the disk's writes */
    struct fd_list inputs; /* the kernel and the initrd, or a bake's files */
    json_t *policy;
    json_t *labels; /* may be NULL */
    uint64_t ttl_ms;
    bool in_callers_cgroup;
};

/* Starts a keeper, and returns once the guest runs. The sandbox is attached. It borrows all in
 * `launch`. The error's code is EBADMSG if the VMM cannot use the bake. */
dayfly_sandbox *sandbox_launch(const struct launch *launch, struct error *err);
