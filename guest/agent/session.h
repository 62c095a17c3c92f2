/* One command, from its request to its exit: its streams, its signals and its time-out. */
#pragma once

#include "guest/agent/group.h"
#include "guest/channel.h"

/* Serves a FRAME_EXEC. If the host goes away first, the command and all that it started are
 * killed. Afterwards `group` is empty, or closed. */
int session_run(struct channel *channel, struct frame *request, struct group *group,
                struct error *err);
