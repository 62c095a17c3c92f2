/* Reaching a sandbox's agent through the vsock socket in its folder. */
#pragma once

#include "guest/channel.h"

#define VSOCK_GREETING "CONNECT 1024\n"
_Static_assert(AGENT_PORT == 1024, "the greeting names it");

/* The VMM answers "OK <port>\n", and its ports all have ten digits. */
#define VSOCK_CONFIRMATION_SIZE sizeof "OK 1073741824"

/* Connects `channel` to the VMM. Fails with ECONNRESET if the VMM is gone. */
int vsock_connect(struct channel *channel, int folder, struct error *err);

/* Asks the VMM to forward a channel from vsock_connect to the agent. */
int vsock_greet(struct channel *channel, struct error *err);

/* Asks the guest to write its cached files to its disk, and waits for at most `timeout_ms`. It does
 * not wait for a guest that is paused, or whose writes wait for room on the host's disk. */
void vsock_sync_guest(int folder, uint64_t timeout_ms);

/* Gives a restored guest the time and fresh entropy, through the socket `name`. If `syncs` is set,
 * the guest then writes its cached files to its disk. */
int vsock_wake_guest(int folder, const char *name, bool syncs, struct error *err);
