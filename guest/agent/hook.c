#include "guest/agent/hook.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdbool.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/socket.h"

#define HOOK_SOCKET "/run/dayfly/wake"
#define HOOK_DONE 'D'
/* These timeouts are shorter than the host's, so that the host receives the reason for a
 * failure. */
#define WAKE_TIMEOUT_MS 20000
#define SEAL_TIMEOUT_MS 120000

static int hook = -1;
/* True if there was no hook at the seal. A start command may have begun to listen since then. */
static bool may_come_late;

static int exchange(char event, struct error *err)
{
    int64_t deadline = deadline_in_ms(event == HOOK_SEAL ? SEAL_TIMEOUT_MS : WAKE_TIMEOUT_MS);
    char answer = 0;

    if (socket_send(hook, &event, 1, NULL) < 0 || io_wait(hook, POLLIN, deadline) < 0 ||
        io_read(hook, &answer, 1) < 0)
        return error_errno(err, "the template's wake hook does not answer");
    return answer == HOOK_DONE ? 0 : error_set(err, EIO, "the template's wake hook failed");
}

static int adopt(struct error *err)
{
    may_come_late = access(HOOK_SOCKET, F_OK) < 0;
    if (may_come_late)
        return 0;
    return hook = socket_connect(AT_FDCWD, HOOK_SOCKET, SOCK_STREAM, err);
}

int hook_notify(enum hook_event event, struct error *err)
{
    if (event == HOOK_COPY && may_come_late)
        TRY(adopt(err));
    if (hook < 0 || exchange((char)event, err) == 0)
        return 0;
    /* Drop the hook, because a late reply would be mistaken for the reply to the next wake. */
    fd_close(&hook);
    return -1;
}

int hook_seal(struct error *err)
{
    TRY(adopt(err));
    return hook_notify(HOOK_SEAL, err);
}
