/* The host's connection that has started a job, and gets all of its output. A slow follower holds
 * the job back. If it goes, the job runs on. */
#pragma once

#include "guest/channel.h"

struct follower {
    struct channel *channel; /* NULL if there is no follower, or no longer */
    int64_t heartbeat_due;   /* NEVER without a follower */
};

/* `channel` may be NULL. */
struct follower follower_start(struct channel *channel);

/* Sends a frame. A follower that has not taken it by the deadline is dropped. */
void follower_send(struct follower *follower, enum frame_type type, const void *data, size_t size,
                   int64_t deadline);

/* Sends a heartbeat if one is due. */
void follower_tend(struct follower *follower, int64_t deadline);
