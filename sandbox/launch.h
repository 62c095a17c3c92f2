/* Starting a sandbox from a snapshot: the steps that creating, forking, waking and baking share. */
#pragma once

#include "sandbox/sandbox.h"
#include "store/snapshot.h"

#define LAUNCH_FLAGS (DAYFLY_CREATE_ATTACHED | DAYFLY_CREATE_IN_CALLERS_CGROUP)
#define DEFAULT_TTL_MS (UINT64_C(3600) * 1000)

/* It only borrows. */
struct launch {
    const struct snapshot *from;
    uint64_t flags;
    uint64_t ttl_ms; /* 0 for the default */
    /* Those of a sandbox that is being woken. */
    const char *id;
    uint64_t created;
    /* To boot instead: an empty file for the disk's writes. The snapshot's state is then a kernel,
     * and its memory an initrd. */
    const int *boot_top;
    bool cold;     /* boots too, but with a disk that has been in use, and a top of its own */
    bool bare;     /* a cold boot that starts none of the template's programs */
    bool for_bake; /* and so takes no berth, and leaves no record */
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
