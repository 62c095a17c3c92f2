#include "sandbox/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"
#include "keeper/vsock.h"
#include "net/address.h"
#include "store/disk_space.h"

/* A VMM's sockets close a little before its keeper learns why. */
#define ENDING_DELAY_MS 3000
/* A sandbox takes a moment to find that there is room again, also after a wake. */
#define ROOM_PATIENCE_MS 2000
#define DISK_CHECK_MS 1000

static bool is_paused(void *context)
{
    const dayfly_sandbox *sandbox = context;

    return faccessat(sandbox->folder, ENTRY_PAUSED, F_OK, 0) == 0;
}

static bool is_paused_or_waits_for_room(void *context)
{
    const dayfly_sandbox *sandbox = context;

    return is_paused(context) || disk_full_is_marked(sandbox->folder);
}

void agent_stop_at_full_disk(struct channel *channel)
{
    channel->excuse = is_paused;
}

int agent_explain(dayfly_sandbox *sandbox, struct error *err)
{
    if (err->code == ETIMEDOUT)
        disk_full_check(sandbox->folder, err);
    if (err->code == ECONNRESET)
        message_peek_ending(sandbox->keeper, deadline_in_ms(ENDING_DELAY_MS), err);
    return -1;
}

static int greet(struct channel *channel, struct error *err)
{
    char line[VSOCK_CONFIRMATION_SIZE];

    TRY(channel_write(channel, VSOCK_GREETING, strlen(VSOCK_GREETING), err));
    TRY(channel_read(channel, line, sizeof line, err));
    if (memcmp(line, "OK ", 3) != 0 || line[sizeof line - 1] != '\n')
        return error_set(err, EPROTO, "the VMM did not confirm the connection");
    return 0;
}

/* A hibernation pauses the guest too, and may have begun since the last look. */
static int await_running(dayfly_sandbox *sandbox, struct error *err)
{
    TRY(sandbox_check_awake(sandbox, err));
    do {
        if (!sandbox->launching && !sandbox_settle(sandbox)) {
            message_peek_ending(sandbox->keeper, 0, err);
            return -1;
        }
        if (!is_paused(sandbox))
            return 0;
    } while (!sandbox->launching && faccessat(sandbox->folder, ENTRY_UNSETTLED, F_OK, 0) == 0);
    error_record(err, EBUSY, "the sandbox is paused");
    return error_hint(err, "run \"dayfly resume %s\"", sandbox->id.text);
}

static int connect_by(dayfly_sandbox *sandbox, struct channel *channel, int64_t deadline,
                      struct error *err)
{
    TRY(await_running(sandbox, err));

    int fd = atomic_exchange(&sandbox->spare_connection, -1);
    bool fresh = fd < 0;
    if (fresh &&
        (fd = socket_connect(sandbox->folder, ENTRY_VSOCK, SOCK_STREAM | SOCK_NONBLOCK, err)) < 0) {
        if (err->code == ENOENT || err->code == ECONNREFUSED)
            error_record(err, ECONNRESET, "the sandbox's VMM is gone");
        return -1;
    }
    TRY(channel_open(channel, fd, FRAME_MAX, err));
    channel->patience_ms = AGENT_PATIENCE_MS;
    channel->excuse = is_paused;
    channel->context = sandbox;
    channel->deadline = deadline;
    return fresh ? greet(channel, err) : 0;
}

int agent_connect_to_read(dayfly_sandbox *sandbox, struct channel *channel, struct error *err)
{
    TRY(connect_by(sandbox, channel, NEVER, err));
    sandbox->reached_guest = true;
    return 0;
}

int agent_connect(dayfly_sandbox *sandbox, struct channel *channel, struct error *err)
{
    int64_t deadline = deadline_in_ms(ROOM_PATIENCE_MS);

    while (disk_full_check(sandbox->folder, err) < 0) {
        if (clock_now() > deadline)
            return -1;
        usleep(SANDBOX_RETRY_US);
    }
    TRY(agent_connect_to_read(sandbox, channel, err));
    channel->excuse = is_paused_or_waits_for_room;
    return 0;
}

/* The connection is kept for the next request, which is spared a round trip. */
static int await_done(dayfly_sandbox *sandbox, struct channel *channel, struct error *err)
{
    struct frame answer;

    TRY(channel_expect(channel, FRAME_DONE, &answer, err));
    channel->fd = atomic_exchange(&sandbox->spare_connection, channel->fd);
    return 0;
}

/* A long wait for an answer, which looks at the disk every DISK_CHECK_MS. */
struct long_wait {
    dayfly_sandbox *sandbox;
    uint64_t patience_ms;
    int64_t deadline;
};

static bool goes_on_waiting(void *context)
{
    struct long_wait *wait = context;

    if (is_paused(wait->sandbox)) {
        wait->deadline = deadline_in_ms(wait->patience_ms);
        return true;
    }
    return clock_now() < wait->deadline && !disk_full_is_marked(wait->sandbox->folder);
}

static void start_long_wait(struct long_wait *wait, struct channel *channel)
{
    wait->deadline = deadline_in_ms(wait->patience_ms);
    channel->patience_ms = MIN(wait->patience_ms, DISK_CHECK_MS);
    channel->excuse = goes_on_waiting;
    channel->context = wait;
}

int agent_request(dayfly_sandbox *sandbox, enum frame_type type, const void *payload, size_t size,
                  uint64_t patience_ms, struct error *err)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct long_wait wait = {sandbox, patience_ms};

    TRY(agent_connect(sandbox, &channel, err));
    start_long_wait(&wait, &channel);
    if (channel_send(&channel, type, payload, size, NULL, 0, err) == 0 &&
        await_done(sandbox, &channel, err) == 0)
        return 0;
    return err->code == ETIMEDOUT ? agent_explain(sandbox, err) : -1;
}

void agent_sync(dayfly_sandbox *sandbox, uint64_t patience_ms)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct long_wait wait = {sandbox, patience_ms};
    struct error ignored;

    /* A sync cannot finish while the guest's writes wait for room. */
    if (disk_full_is_marked(sandbox->folder) ||
        connect_by(sandbox, &channel, deadline_in_ms(patience_ms), &ignored) < 0)
        return;
    start_long_wait(&wait, &channel);
    if (channel_send_empty(&channel, FRAME_SYNC, &ignored) == 0)
        await_done(sandbox, &channel, &ignored);
}

/* The host name is no part of the id, which a guest must not learn. */
static int wake(dayfly_sandbox *sandbox, enum waking waking, struct error *err)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct {
        struct wake wake;
        uint32_t name;
    } random;
    char name[32];

    if (io_random(&random, sizeof random) < 0)
        return error_errno(err, "cannot gather entropy");
    text_format(name, sizeof name, GUEST_NAME_PREFIX "%08x", random.name);
    TRY(agent_connect_to_read(sandbox, &channel, err));

    channel.deadline = deadline_in_ms(AGENT_PATIENCE_MS);
    random.wake.time_ns = clock_ns(CLOCK_REALTIME);
    TRY(channel_send(&channel, waking == WAKE_FRESH ? FRAME_WAKE : FRAME_WAKE_COPY, &random.wake,
                     sizeof random.wake, name, waking == WAKE_AGAIN ? 0 : strlen(name), err));
    return await_done(sandbox, &channel, err);
}

int agent_wake(dayfly_sandbox *sandbox, enum waking waking, struct error *err)
{
    if (wake(sandbox, waking, err) < 0)
        return agent_explain(sandbox, err);
    sandbox->timings.awake = clock_now();
    return 0;
}

static int open_tunnel(dayfly_sandbox *sandbox, enum frame_type type, uint16_t guest_port)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct error *err = last_error();
    struct frame answer;

    if (agent_connect_to_read(sandbox, &channel, err) < 0 ||
        channel_send(&channel, type, &guest_port, sizeof guest_port, NULL, 0, err) < 0 ||
        channel_expect(&channel, FRAME_DONE, &answer, err) < 0)
        return agent_explain(sandbox, err);
    return fd_take(&channel.fd);
}

int dayfly_connect(dayfly_sandbox *sandbox, uint16_t guest_port)
{
    return open_tunnel(sandbox, FRAME_CONNECT, guest_port);
}

int agent_connect_outward(dayfly_sandbox *sandbox, uint16_t guest_port)
{
    return open_tunnel(sandbox, FRAME_CONNECT_OUTWARD, guest_port);
}
