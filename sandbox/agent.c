#include "sandbox/agent.h"

#include <errno.h>
#include <string.h>

#include "base/io.h"
#include "base/text.h"
#include "keeper/vsock.h"
#include "net/address.h"
#include "store/disk_space.h"

/* How long to wait for the keeper to say why the sandbox ended. The VMM's sockets close shortly
 * before the keeper learns the cause. */
#define ENDING_DELAY_MS 3000
/* After a restore, that is the likelier cause, and the keeper reports nothing. */
#define RESTORED_DELAY_MS 500
/* A sandbox needs a moment to notice that the disk has free space again, also after a wake. */
#define DISK_SPACE_TIMEOUT_MS 2000

static bool is_paused(void *context)
{
    const dayfly_sandbox *sandbox = context;

    return folder_has(sandbox->folder, ENTRY_PAUSED);
}

static bool is_paused_or_disk_full(void *context)
{
    const dayfly_sandbox *sandbox = context;

    return is_paused(context) || disk_full_is_marked(sandbox->folder);
}

int agent_explain(dayfly_sandbox *sandbox, struct error *err)
{
    if (err->code == ETIMEDOUT)
        disk_full_check(sandbox->folder, err);
    if (err->code != ECONNRESET)
        return -1;

    bool was_restored = folder_has(sandbox->folder, ENTRY_RESTORED);
    uint64_t delay_ms = was_restored ? RESTORED_DELAY_MS : ENDING_DELAY_MS;
    if (keeper_peek_ending(sandbox->keeper, deadline_in_ms(delay_ms), err) < 0 && was_restored)
        error_record_context(err, "the sandbox has been restored, or its guest has failed");
    return -1;
}

/* A hibernation also pauses the guest, and one may have begun since the last check, so this
 * loops. */
static int await_running(dayfly_sandbox *sandbox, struct error *err)
{
    TRY(sandbox_check_awake(sandbox, err));
    do {
        if (!sandbox->launching && dayfly_settle(sandbox) != DAYFLY_HANDLE_LIVE) {
            keeper_peek_ending(sandbox->keeper, 0, err);
            return -1;
        }
        if (!is_paused(sandbox))
            return 0;
    } while (!sandbox->launching && folder_has(sandbox->folder, ENTRY_UNSETTLED));
    error_record(err, EBUSY, "the sandbox is paused");
    return error_hint(err, "run \"dayfly resume %s\"", sandbox->id.text);
}

static int await_disk_space(dayfly_sandbox *sandbox, struct error *err)
{
    int64_t deadline = deadline_in_ms(DISK_SPACE_TIMEOUT_MS);

    while (disk_full_check(sandbox->folder, err) < 0) {
        if (clock_now() > deadline)
            return -1;
        usleep(SANDBOX_RETRY_US);
    }
    return 0;
}

int agent_connect(dayfly_sandbox *sandbox, struct channel *channel, enum on_full_disk on_full,
                  struct error *err)
{
    TRY(on_full == FULL_DISK_IGNORE ? 0 : await_disk_space(sandbox, err));
    TRY(await_running(sandbox, err));

    int spare = atomic_exchange(&sandbox->spare_connection, -1);
    /* It may lead to a VMM that has been replaced. */
    if (spare >= 0 && !sandbox->launching && folder_has(sandbox->folder, ENTRY_RESTORED))
        fd_close(&spare);
    TRY(spare < 0 ? vsock_connect(channel, sandbox->folder, err)
                  : channel_open(channel, spare, FRAME_MAX, err));
    channel->timeout_ms = AGENT_TIMEOUT_MS;
    channel->keep_waiting = is_paused;
    channel->context = sandbox;
    channel->deadline = NEVER;
    TRY(spare < 0 ? vsock_greet(channel, err) : 0);
    sandbox->guest_requests++;
    if (on_full == FULL_DISK_WAIT)
        channel->keep_waiting = is_paused_or_disk_full;
    return 0;
}

/* Waits for FRAME_DONE, and keeps the connection so that the next request saves a round trip. */
static int await_done(dayfly_sandbox *sandbox, struct channel *channel, struct error *err)
{
    struct frame answer;

    TRY(channel_expect(channel, FRAME_DONE, &answer, err));
    channel->fd = atomic_exchange(&sandbox->spare_connection, channel->fd);
    return 0;
}

/* The state of a long wait for an answer. It checks for a full disk every DISK_FULL_CHECK_MS. */
struct long_wait {
    dayfly_sandbox *sandbox;
    uint64_t timeout_ms;
    int64_t deadline;
};

static bool should_keep_waiting(void *context)
{
    struct long_wait *wait = context;

    if (is_paused(wait->sandbox)) {
        wait->deadline = deadline_in_ms(wait->timeout_ms);
        return true;
    }
    return clock_now() < wait->deadline && !disk_full_is_marked(wait->sandbox->folder);
}

int agent_request(dayfly_sandbox *sandbox, enum frame_type type, const void *payload, size_t size,
                  uint64_t timeout_ms, struct error *err)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct long_wait wait = {sandbox, timeout_ms};

    TRY(agent_connect(sandbox, &channel, FULL_DISK_FAIL, err));
    wait.deadline = deadline_in_ms(timeout_ms);
    channel.timeout_ms = MIN(timeout_ms, DISK_FULL_CHECK_MS);
    channel.keep_waiting = should_keep_waiting;
    channel.context = &wait;
    if (channel_send(&channel, type, payload, size, NULL, 0, err) == 0 &&
        await_done(sandbox, &channel, err) == 0)
        return 0;
    return err->code == ETIMEDOUT ? agent_explain(sandbox, err) : -1;
}

/* The host name is random and not derived from the id, because a guest must not learn its id. */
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
    TRY(agent_connect(sandbox, &channel, FULL_DISK_IGNORE, err));

    channel.deadline = deadline_in_ms(AGENT_TIMEOUT_MS);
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
