/* The handle behind dayfly_sandbox, and requests to its keeper. */
#pragma once

#include <stdatomic.h>

#include "base/clock.h"
#include "keeper/protocol.h"
#include "sandbox/api.h"

#define KEEPER_TIMEOUT_MS 60000
/* How long to sleep between checks of a sandbox that another process is changing. */
#define SANDBOX_RETRY_US 10000

struct dayfly_sandbox {
    struct sandbox_id id;
    bool dormant;   /* it was hibernated or stopped when it was opened, and has no descriptors */
    bool launching; /* from launch_begin to launch_release, while nobody else may use it */
    _Atomic uint64_t guest_requests;
    int folder;
    /* The connection on which the keeper reports the sandbox's end. An attached sandbox dies when
     * it closes. */
    int keeper;
    atomic_int spare_connection; /* an idle connection to the agent, or -1 */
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

dayfly_sandbox *sandbox_allocate(void);

/* Opens a live sandbox by its whole id. */
dayfly_sandbox *sandbox_open(const char *id, struct error *err);

/* True if `err` says that the sandbox's keeper has ended, and the sandbox is now hibernated. */
bool sandbox_was_hibernated(const dayfly_sandbox *sandbox, const struct error *err);

/* A request to a keeper. */
struct keeper_call {
    const char *operation;
    json_t *arguments;          /* an object, which the call releases; or NULL */
    struct fd_list fds;         /* descriptors to send with the request */
    struct fd_list *answer_fds; /* receives the answer's descriptors; may be NULL */
    uint64_t timeout_ms;        /* 0 for KEEPER_TIMEOUT_MS, and UINT64_MAX for no limit */
};

/* Returns the keeper's answer, or NULL. If the keeper is busy, as during a snapshot, the request
 * waits for its turn, and that time does not count against its timeout. */
json_t *sandbox_ask(dayfly_sandbox *sandbox, struct keeper_call call, struct error *err);

/* Makes a request whose answer says only that it has succeeded. */
int sandbox_tell(dayfly_sandbox *sandbox, struct keeper_call call, struct error *err);

/* Waits until nothing is left of a sandbox that is ending. */
int sandbox_await_removal(dayfly_sandbox *sandbox, int64_t deadline, struct error *err);

/* Fails with EBUSY for a handle of a hibernated or a stopped sandbox. */
int sandbox_check_awake(const dayfly_sandbox *sandbox, struct error *err);

/* A TTL that is too large for the clock counts as DAYFLY_TTL_NONE. */
static inline bool ttl_is_none(uint64_t ttl_ms)
{
    return ttl_ms > INT64_MAX;
}
