/* Starting a sandbox from a snapshot: the steps that creating, forking, waking and baking share. */
#pragma once

#include "sandbox/sandbox.h"

#define LAUNCH_FLAGS (DAYFLY_CREATE_ATTACHED | DAYFLY_CREATE_IN_CALLERS_CGROUP)
#define DEFAULT_TTL_MS (UINT64_C(3600) * 1000)

/* All that it points to is borrowed. */
struct launch {
    const struct snapshot *from;
    uint64_t flags;
    uint64_t ttl_ms; /* 0 for the default */
    const dayfly_berth *berth;
    /* What the keeper is told. The launch fills in the TTL, the cgroup, the reserve, and the id of
     * a new sandbox. To boot, the snapshot has a kernel as its state and an initrd as its memory.
     */
    struct start_request start;
    int boot_top; /* for `start.boot`: an empty file for the disk's writes */
    bool bare;    /* for `start.cold`: none of the template's programs are started */
};

/* Starts a keeper, and does not wait for it. Until launch_release, the sandbox dies with this
 * process, so it is either made whole or leaves nothing. */
dayfly_sandbox *launch_begin(const struct launch *launch, struct error *err);

/* The part of that which a berth does: the keeper stays in the cgroup of whoever calls this. */
int launch_keeper(const char *id, int keepers_end, struct error *err);

/* Returns once the guest runs. The error's code is EBADMSG if the VMM cannot use the snapshot. */
int launch_await(dayfly_sandbox *sandbox, struct error *err);

/* Both of those. */
dayfly_sandbox *launch_run(const struct launch *launch, struct error *err);

/* Has a persistent sandbox that is being woken take its stored form's place ahead of its release.
 * If this process then dies, the sandbox is stopped. It does nothing for any other. */
int launch_store(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err);

/* Lets it live on, unless it is attached. A persistent one is in the store on return, and one that
 * was woken has taken its stored form's place. */
int launch_release(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err);

/* A handle whose sandbox is abandoned at the end of its scope, unless it was taken. */
#define AUTO_LAUNCHED AUTO(launch_abandon) dayfly_sandbox
void launch_abandon(dayfly_sandbox **sandbox);
