/* Reaching a sandbox's agent. Whatever it says is a hostile guest's word. */
#pragma once

#include "guest/channel.h"
#include "sandbox/sandbox.h"

/* A running guest that is silent for this long counts as wedged. */
#define AGENT_PATIENCE_MS 30000
/* For the requests that wait on the guest's disk and say nothing meanwhile. */
#define AGENT_LONG_PATIENCE_MS 600000

/* Fails with EBUSY if the sandbox is paused. A pause that comes later is waited out. So is a wake
 * or a hibernation that is under way, after which this fails with ESRCH unless the guest runs.
 * Fails with ENOSPC if the guest's writes wait for room on the host's disk. A full disk that comes
 * later is waited out. */
int agent_connect(dayfly_sandbox *sandbox, struct channel *channel, struct error *err);

/* For a call that is better ended than left waiting for room: a full disk no longer excuses the
 * guest's silence, and agent_explain names it as the cause. */
void agent_stop_at_full_disk(struct channel *channel);

/* As agent_connect, for a request that writes nothing, and which a full disk so does not stop. */
int agent_connect_to_read(dayfly_sandbox *sandbox, struct channel *channel, struct error *err);

/* Sends a request whose answer is FRAME_DONE. Fails with ENOSPC soon after the guest's writes start
 * to wait for room. */
int agent_request(dayfly_sandbox *sandbox, enum frame_type type, const void *payload, size_t size,
                  uint64_t patience_ms, struct error *err);

enum waking {
    WAKE_FRESH, /* a new host name */
    WAKE_COPY,  /* that, and its connections to the outside are reset */
    WAKE_AGAIN, /* only the reset */
};

/* Gives the guest the time and fresh entropy. */
int agent_wake(dayfly_sandbox *sandbox, enum waking waking, struct error *err);

/* Always -1. If the connection was lost because the sandbox ended, `err` becomes that cause.
 * A time-out while the host's disk is full becomes ENOSPC. */
int agent_explain(dayfly_sandbox *sandbox, struct error *err);
