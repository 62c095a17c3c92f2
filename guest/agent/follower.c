#include "guest/agent/follower.h"

#include <sys/socket.h>

#include "base/clock.h"

struct follower follower_start(struct channel *channel)
{
    return (struct follower){channel, channel ? deadline_in_ms(HEARTBEAT_MS) : NEVER};
}

void follower_send(struct follower *follower, enum frame_type type, const void *data, size_t size,
                   int64_t deadline)
{
    struct channel *channel = follower->channel;

    if (!channel)
        return;
    channel->deadline = deadline;

    bool is_gone = channel_send(channel, type, data, size, NULL, 0, &(struct error){0}) < 0;
    channel->deadline = NEVER;
    if (is_gone)
        shutdown(channel->fd, SHUT_RDWR);
    *follower = follower_start(is_gone ? NULL : channel);
}

void follower_tend(struct follower *follower, int64_t deadline)
{
    if (clock_now() >= follower->heartbeat_due)
        follower_send(follower, FRAME_CREDIT, &(uint32_t){0}, sizeof(uint32_t), deadline);
}
