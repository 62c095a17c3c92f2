/* Connections to a sandbox's agent. The guest may be hostile, so nothing that it sends is
 * trusted. */
#pragma once

#include "guest/channel.h"
#include "sandbox/sandbox.h"

/* A running guest that is silent for this long is considered hung. */
#define AGENT_TIMEOUT_MS 30000
/* The timeout for requests during which the agent waits for the guest's disk and sends nothing. */
#define AGENT_LONG_TIMEOUT_MS 600000

/* The agent enforces a timeout, but the guest may have compromised the agent. So after a timeout we
 * wait only this much longer. */
#define AGENT_GRACE_MS 5000
#define STATUS_TIMED_OUT 124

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

/* Sends a request whose answer is FRAME_DONE. Fails with ENOSPC soon after a full host disk starts
 * to block the guest's writes. */
int agent_request(dayfly_sandbox *sandbox, enum frame_type type, const void *payload, size_t size,
                  uint64_t timeout_ms, struct error *err);

enum waking {
    WAKE_FRESH, /* the guest gets a new host name */
    WAKE_COPY,  /* it gets a new host name, and its external connections are reset */
    WAKE_AGAIN, /* it keeps its host name, and its external connections are reset */
};

/* Gives the guest the time and fresh entropy. */
int agent_wake(dayfly_sandbox *sandbox, enum waking waking, struct error *err);

/* Improves the error of a failed request, and returns -1. If the connection was lost because the
 * sandbox ended, `err` gets that cause. A timeout while the host's disk is full becomes ENOSPC. */
int agent_explain(dayfly_sandbox *sandbox, struct error *err);
