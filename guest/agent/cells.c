#include "guest/agent/cells.h"

#include <errno.h>
#include <fcntl.h>

#include "base/socket.h"
#include "guest/agent/defaults.h"

#define CELLS_SOCKET "/run/dayfly/cells"

/* The program is sent one byte with the connection, then the sandbox's defaults as a
 * FRAME_DEFAULTS, and then the request. */
int cells_hand_over(struct channel *channel, const struct frame *request, struct error *err)
{
    AUTO(channel_close) struct channel program = CHANNEL_INIT;
    const struct defaults *defaults = defaults_get();
    int fd = socket_connect(AT_FDCWD, CELLS_SOCKET, SOCK_STREAM, err);

    if (fd < 0 && err->code == ENOENT)
        return error_set(err, ENOPKG, "this sandbox has no code interpreter");
    TRY(fd);
    TRY(channel_open(&program, fd, 0, err));
    if (socket_send(fd, "", 1, &(struct fd_list){{channel->fd}, 1}) < 0)
        return error_errno(err, "cannot reach the code interpreter");
    TRY(channel_send(&program, FRAME_DEFAULTS, defaults->text, defaults->text_size, NULL, 0, err));
    return channel_send(&program, FRAME_CELL, request->data, request->size, NULL, 0, err);
}
