#pragma once

#include "guest/channel.h"

/* Serves a FRAME_CONNECT or a FRAME_CONNECT_OUTWARD. It relays bytes between the channel and a TCP
 * port of this guest, until both sides have finished. */
int tunnel_run(struct channel *channel, struct frame *request, struct error *err);
