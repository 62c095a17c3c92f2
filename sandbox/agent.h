/* Reaching a sandbox's agent. Whatever it says is a hostile guest's word. */
#pragma once

#include "guest/channel.h"
#include "sandbox/sandbox.h"

/* A running guest that is silent for this long counts as wedged. */
#define AGENT_TIMEOUT_MS 30000
/* For the requests that wait on the guest's disk and say nothing meanwhile. */
#define AGENT_LONG_TIMEOUT_MS 600000

/* What a request does when the guest's writes are blocked because the host's disk is full. */
enum on_full_disk {
    FULL_DISK_IGNORE, /* the request writes nothing, so it connects anyway */
    FULL_DISK_FAIL,   /* it fails with ENOSPC: at connect, or later through agent_explain */
    FULL_DISK_WAIT,   /* it fails with ENOSPC at connect, but waits if the disk fills up later */
};

/* Connects to the agent. Fails with EBUSY if the sandbox is paused; if it is paused later, the
 * channel waits. If a wake or a hibernation is in progress, this waits for it to finish, and then
 * fails with ESRCH unless the guest is running. */
int agent_connect(dayfly_sandbox *sandbox, struct channel *channel, enum on_full_disk on_full,
                  struct error *err);

/* Sends a request whose answer is FRAME_DONE. Fails with ENOSPC soon after the guest's writes start
 * to wait for room. */
int agent_request(dayfly_sandbox *sandbox, enum frame_type type, const void *payload, size_t size,
                  uint64_t timeout_ms, struct error *err);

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
