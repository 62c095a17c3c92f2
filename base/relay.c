#include "base/relay.h"

#include <errno.h>
#include <string.h>
#include <sys/socket.h>

static struct relay_end *other(struct relay_end *end)
{
    return &end->relay->ends[end == &end->relay->ends[0]];
}

static void on_socket(struct watch *watch, uint32_t events)
{
    struct relay *relay = CONTAINER_OF(watch, struct relay_end, socket)->relay;

    (void)events;
    relay->ready(relay);
}

int relay_open(struct relay *relay, struct loop *loop, int fd, void (*ready)(struct relay *relay))
{
    *relay = (struct relay){.loop = loop, .ready = ready};
    for (int i = 0; i < 2; i++)
        relay->ends[i] =
            (struct relay_end){{i == 0 ? fd : -1, on_socket}, relay, malloc(RELAY_BUFFER_SIZE)};
    return relay->ends[0].buffer && relay->ends[1].buffer ? 0 : -1;
}

void relay_close(struct relay *relay, bool reset)
{
    static const struct linger at_once = {.l_onoff = 1};

    for (struct relay_end *end = relay->ends; end < relay->ends + 2; end++) {
        if (reset && end->socket.fd >= 0)
            setsockopt(end->socket.fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
        loop_drop(relay->loop, &end->socket);
        free(end->buffer);
        end->buffer = NULL;
    }
}

static bool has_room(const struct relay_end *end)
{
    return !end->ended && !end->broken && end->end < RELAY_BUFFER_SIZE;
}

int relay_fill(struct relay_end *end, uint64_t *allowance)
{
    if (!has_room(end) || *allowance == 0)
        return 0;

    ssize_t count = recv(end->socket.fd, end->buffer + end->end,
                         MIN(RELAY_BUFFER_SIZE - end->end, *allowance), MSG_DONTWAIT);
    if (count < 0)
        return errno == EAGAIN ? 0 : -1;
    end->ended = count == 0;
    end->end += (size_t)count;
    end->bytes_read += (uint64_t)count;
    *allowance -= (uint64_t)count;
    return 0;
}

static size_t writable(const struct relay_end *end)
{
    return end->end - end->held - end->start;
}

int relay_preview(struct relay_end *end, uint64_t *allowance)
{
    size_t size = MIN(writable(end), *allowance);

    if (size == 0)
        return 0;

    ssize_t count =
        send(other(end)->socket.fd, end->buffer + end->start, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0)
        return errno == EAGAIN ? 0 : -1;
    end->start += (size_t)count;
    *allowance -= (uint64_t)count;
    return 0;
}

int relay_flush(struct relay_end *end)
{
    TRY(relay_preview(end, &(uint64_t){RELAY_BUFFER_SIZE}));
    if (writable(end) > 0)
        return 0;
    memmove(end->buffer, end->buffer + end->start, end->held);
    end->start = 0;
    end->end = end->held;
    if (end->held > 0)
        return 0;
    if (end->ended && !end->ending_passed)
        shutdown(other(end)->socket.fd, SHUT_WR);
    end->ending_passed = end->ended;
    return 0;
}

int relay_await(struct relay *relay, uint32_t events_0, uint32_t events_1)
{
    TRY(loop_watch(relay->loop, &relay->ends[0].socket, events_0));
    return loop_watch(relay->loop, &relay->ends[1].socket, events_1);
}

static uint32_t wanted_events(struct relay_end *end, bool may_read)
{
    return (may_read && has_room(end) ? EPOLLIN : 0) | (writable(other(end)) > 0 ? EPOLLOUT : 0);
}

/* If the other socket accepts no more data, this discards what was meant for it. The relay stays
 * open, because a peer may answer and close without reading, and its answer must still be
 * delivered. */
static void flush_or_discard(struct relay_end *end)
{
    if (relay_flush(end) < 0) {
        end->start = end->end = end->held = 0;
        end->ended = end->ending_passed = end->cut = true;
    }
}

enum relay_state relay_step(struct relay *relay, uint64_t *allowance)
{
    struct relay_end *ends = relay->ends;

    for (struct relay_end *end = ends; end < ends + 2; end++) {
        size_t before = end->end;

        /* If a socket breaks, the data that it has sent is delivered before the break is
         * reported. */
        if (relay_fill(end, allowance) < 0)
            end->broken = true;
        if (relay->inspect) {
            end->held += end->end - before;
            if (!relay->inspect(relay))
                return RELAY_REFUSED;
        }
        flush_or_discard(end);
        if (end->broken && writable(end) == 0)
            return RELAY_BROKEN;
    }
    if (ends[0].ending_passed && ends[1].ending_passed)
        return ends[0].cut || ends[1].cut ? RELAY_BROKEN : RELAY_FINISHED;

    bool may_read = *allowance > 0;
    return relay_await(relay, wanted_events(&ends[0], may_read),
                       wanted_events(&ends[1], may_read)) < 0
               ? RELAY_BROKEN
               : RELAY_OPEN;
}
