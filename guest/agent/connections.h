/* The guest's TCP sockets. */
#pragma once

#include "guest/channel.h"

/* Resets each TCP connection that leads out of the guest. Connections within the guest are kept. */
int connections_reset(struct error *err);

/* Serves a FRAME_PORTS. */
int connections_list_ports(struct channel *channel, struct frame *request, struct error *err);
