/* Waits on behalf of the host, which is shown all the while that the agent is alive. */
#pragma once

#include "guest/channel.h"

struct heartbeat {
    struct channel *channel;
    int64_t due;
};

struct heartbeat heartbeat_start(struct channel *channel);

/* Waits until `fd` is readable or the deadline has come. Fails if the host hangs up. */
int heartbeat_await(struct heartbeat *heartbeat, int fd, int64_t deadline, struct error *err);
