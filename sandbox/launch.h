/* Starting a sandbox from a snapshot: the steps that creating, forking, waking and baking share. */
#pragma once

#include "sandbox/sandbox.h"

#define LAUNCH_FLAGS (DAYFLY_CREATE_ATTACHED | DAYFLY_CREATE_IN_CALLERS_CGROUP)

/* Describes a launch. All its pointers are borrowed. */
struct launch {
    const struct snapshot *from;
    uint64_t flags;
    uint64_t ttl_ms; /* 0 for the default, or DAYFLY_TTL_NONE */
    const dayfly_berth *berth;
    /* The keeper's start request. The launch fills in the TTL, the cgroup, the disk reserve, and
     * the id of a new sandbox. For a boot, `from` holds a kernel as its state and an initrd as its
     * memory. */
    struct start_request start;
    int boot_top; /* for `start.boot`: an empty file for the disk's writes */
    bool bare;    /* for `start.cold`: none of the template's programs are started */
};

/* Starts a keeper, and does not wait for it. Until launch_release, the sandbox dies with this
 * process, so a launch either completes or leaves nothing behind. */
dayfly_sandbox *launch_begin(const struct launch *launch, struct error *err);

/* Spawns the keeper, which leaves this process's cgroup unless its start request says to stay. A
 * berth performs this part of launch_begin. */
int launch_keeper(const char *id, int keepers_end, struct error *err);

/* Waits until the guest runs. Fails with EBADMSG if the VMM cannot use the snapshot. */
int launch_await(dayfly_sandbox *sandbox, struct error *err);

/* Calls launch_begin, sweeps while the keeper starts, and calls launch_await. */
dayfly_sandbox *launch_run(const struct launch *launch, struct error *err);

/* If the sandbox is persistent and is being woken, this makes it replace its stored form now,
 * before its release. If this process then dies, the sandbox is left stopped. For any other sandbox
 * it does nothing. */
int launch_store(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err);

/* Lets the sandbox outlive this process, unless it is attached. When this returns, a persistent
 * sandbox is in the store, and a woken one has replaced its stored form. */
int launch_release(dayfly_sandbox *sandbox, const struct launch *launch, struct error *err);

/* Declares a handle that is closed at the end of its scope, unless sandbox_take has taken it. That
 * destroys a sandbox that has not been released, and waits for its removal. */
#define AUTO_LAUNCHED AUTO(launch_abandon) dayfly_sandbox
void launch_abandon(dayfly_sandbox **sandbox);
