/* Dispatches the host's requests. */
#pragma once

#include "guest/agent/group.h"
#include "guest/channel.h"

/* Serves the requests of one connection, until it fails or a request takes it over. A command runs
 * in `group`. */
int requests_serve(struct channel *channel, struct group *group, struct error *err);
