#include "guest/agent/heartbeat.h"

#include <errno.h>
#include <poll.h>

#include "base/clock.h"

struct heartbeat heartbeat_start(struct channel *channel)
{
    return (struct heartbeat){channel, deadline_in_ms(HEARTBEAT_MS)};
}

int heartbeat_await(struct heartbeat *heartbeat, int fd, int64_t deadline, struct error *err)
{
    struct pollfd waits[] = {{fd, POLLIN}, {heartbeat->channel->fd, POLLIN}};

    do {
        if (clock_now() >= heartbeat->due) {
            TRY(channel_send_empty(heartbeat->channel, FRAME_HEARTBEAT, err));
            heartbeat->due = deadline_in_ms(HEARTBEAT_MS);
        }
        poll(waits, ARRAY_LEN(waits), deadline_to_timeout(MIN(heartbeat->due, deadline)));
        if (waits[1].revents)
            return error_set(err, ECONNRESET, "the host has hung up");
    } while (!waits[0].revents && clock_now() < deadline);
    return 0;
}
