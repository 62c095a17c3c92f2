#include "keeper/vsock.h"

#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/socket.h"
#include "store/disk_space.h"
#include "store/registry.h"

#define WAKE_TIMEOUT_MS 30000
#define SYNC_TIMEOUT_MS 120000

static int connect_to(struct channel *channel, int folder, const char *name, struct error *err)
{
    int fd = socket_connect(folder, name, SOCK_STREAM | SOCK_NONBLOCK, err);

    if (fd < 0 && (err->code == ENOENT || err->code == ECONNREFUSED))
        return error_set(err, ECONNRESET, "the sandbox's VMM is gone");
    return fd < 0 ? -1 : channel_open(channel, fd, FRAME_MAX, err);
}

int vsock_connect(struct channel *channel, int folder, struct error *err)
{
    return connect_to(channel, folder, ENTRY_VSOCK, err);
}

int vsock_greet(struct channel *channel, struct error *err)
{
    char line[VSOCK_CONFIRMATION_SIZE];

    TRY(channel_write(channel, VSOCK_GREETING, strlen(VSOCK_GREETING), err));
    TRY(channel_read(channel, line, sizeof line, err));
    if (memcmp(line, "OK ", 3) != 0 || line[sizeof line - 1] != '\n')
        return error_set(err, EPROTO, "the VMM did not confirm the connection");
    return 0;
}

static bool has_room(void *folder)
{
    return !disk_full_is_marked(*(int *)folder);
}

void vsock_sync_guest(int folder, uint64_t timeout_ms)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct error ignored;

    if (!has_room(&folder) || folder_has(folder, ENTRY_PAUSED) ||
        vsock_connect(&channel, folder, &ignored) < 0)
        return;
    channel.deadline = deadline_in_ms(timeout_ms);
    channel.timeout_ms = DISK_FULL_CHECK_MS;
    channel.keep_waiting = has_room;
    channel.context = &folder;
    if (vsock_greet(&channel, &ignored) == 0 &&
        channel_send_empty(&channel, FRAME_SYNC, &ignored) == 0)
        channel_expect(&channel, FRAME_DONE, &(struct frame){0}, &ignored);
}

/* The answer is only compared with the one that is wanted, and is never parsed. */
static int await_done(struct channel *channel, struct error *err)
{
    static const struct frame_header done = {0, FRAME_DONE, PROTOCOL_VERSION};
    struct frame_header answer;

    TRY(channel_read(channel, &answer, sizeof answer, err));
    return memcmp(&answer, &done, sizeof done) == 0
               ? 0
               : error_set(err, EPROTO, "the restored guest's agent has failed");
}

int vsock_wake_guest(int folder, const char *name, bool syncs, struct error *err)
{
    AUTO(channel_close) struct channel channel = CHANNEL_INIT;
    struct wake wake;

    if (io_random(wake.entropy, sizeof wake.entropy) < 0)
        return error_errno(err, "cannot gather entropy");
    TRY(connect_to(&channel, folder, name, err));
    channel.deadline = deadline_in_ms(WAKE_TIMEOUT_MS);
    TRY(vsock_greet(&channel, err));
    wake.time_ns = clock_ns(CLOCK_REALTIME);
    TRY(channel_send(&channel, FRAME_WAKE_COPY, &wake, sizeof wake, NULL, 0, err));
    TRY(await_done(&channel, err));
    channel.deadline = deadline_in_ms(SYNC_TIMEOUT_MS);
    TRY(syncs ? channel_send_empty(&channel, FRAME_SYNC, err) : 0);
    return syncs ? await_done(&channel, err) : 0;
}
