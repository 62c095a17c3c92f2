/* What opens a connection to the agent, on a sandbox's vsock socket. */
#pragma once

#include "guest/protocol.h"

#define VSOCK_GREETING "CONNECT 1024\n"
_Static_assert(AGENT_PORT == 1024, "the greeting names it");

/* The VMM answers "OK <port>\n", and its ports all have ten digits. */
#define VSOCK_CONFIRMATION_SIZE sizeof "OK 1073741824"
