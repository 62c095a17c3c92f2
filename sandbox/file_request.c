#include "sandbox/file_request.h"

#include <errno.h>
#include <string.h>

void file_request_close(struct file_request *request)
{
    channel_close(&request->channel);
}

int file_request_check_path(const char *path, struct error *err)
{
    if (!path || !path[0] || strlen(path) >= PATH_MAX)
        return error_set(err, EINVAL, "the guest's path is empty or too long");
    return 0;
}

int file_request_start(struct file_request *request, enum frame_type type, const char *path)
{
    bool writes = type == FRAME_PUT || type == FRAME_REMOVE || type == FRAME_REMOVE_TREE;

    TRY(file_request_check_path(path, request->err));
    TRY(agent_connect(request->sandbox, &request->channel,
                      writes ? FULL_DISK_FAIL : FULL_DISK_IGNORE, request->err));
    return channel_send(&request->channel, type, path, strlen(path), NULL, 0, request->err);
}

/* If the agent fails while we are sending, it sends the cause
 * before it closes the connection, so this also reads after a reset. */
int file_request_finish(struct file_request *request, int result)
{
    struct frame frame;

    if (result < 0 && (request->err->code != ECONNRESET || request->channel.fd < 0))
        return agent_explain(request->sandbox, request->err);
    if (channel_expect(&request->channel, FRAME_DONE, &frame, request->err) < 0 || result < 0)
        return agent_explain(request->sandbox, request->err);
    return 0;
}
