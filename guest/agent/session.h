/* Runs one command from its request to its exit, and handles its streams, signals and timeout. */
#pragma once

#include "guest/agent/group.h"
#include "guest/channel.h"

/* Serves a FRAME_EXEC. If the host disconnects before the command exits, this kills the command and
 * everything that it started. Afterwards, `group` is either empty or closed. */
int session_run(struct channel *channel, struct frame *request, struct group *group,
                struct error *err);
