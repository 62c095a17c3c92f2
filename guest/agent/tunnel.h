#pragma once

#include "guest/channel.h"

/* Serves a FRAME_CONNECT or a FRAME_CONNECT_OUTWARD: joins the channel to a TCP port of this guest,
 * until both are done. */
int tunnel_run(struct channel *channel, struct frame *request, struct error *err);
