#include "sandbox/guest_request.h"

#include <errno.h>
#include <string.h>

#include "sandbox/old_agent.h"

void guest_request_close(struct guest_request *request)
{
    channel_close(&request->channel);
}

int guest_request_check_path(const char *path, struct error *err)
{
    if (!path || !path[0] || strlen(path) >= PATH_MAX)
        return error_set(err, EINVAL, "the guest's path is empty or too long");
    return 0;
}

int guest_request_send(struct guest_request *request, enum frame_type type, const void *payload,
                       size_t size)
{
    bool writes = type == FRAME_PUT || type == FRAME_WRITE || type == FRAME_REMOVE ||
                  type == FRAME_REMOVE_TREE || type == FRAME_RENAME || type == FRAME_APPLY;

    TRY(agent_connect(request->sandbox, &request->channel,
                      type == FRAME_CELL ? FULL_DISK_WAIT
                      : writes           ? FULL_DISK_FAIL
                                         : FULL_DISK_IGNORE,
                      request->err));
    return channel_send(&request->channel, type, payload, size, NULL, 0, request->err);
}

int guest_request_start(struct guest_request *request, enum frame_type type, const char *path)
{
    TRY(guest_request_check_path(path, request->err));
    return guest_request_send(request, type, path, strlen(path));
}

int guest_request_send_data(struct guest_request *request, enum frame_type type, const void *data,
                            size_t size)
{
    for (size_t done = 0; done < size; done += FRAME_MAX)
        TRY(channel_send(&request->channel, type, (const char *)data + done,
                         MIN(size - done, FRAME_MAX), NULL, 0, request->err));
    return 0;
}

int guest_request_stream(struct guest_request *request, enum frame_type type,
                         dayfly_source_fn *next, void *context)
{
    const void *data;
    int64_t size = 0;

    while (next && (size = next(context, &data)) > 0)
        TRY(guest_request_send_data(request, type, data, (size_t)size));
    return api_check_callback(size < 0, request->err);
}

int guest_request_await(struct guest_request *request, struct frame *frame)
{
    do
        TRY(channel_receive(&request->channel, frame, request->err));
    while (frame->type == FRAME_HEARTBEAT);
    return 0;
}

int guest_request_fail(struct guest_request *request)
{
    if (request->feature && request->err->code == ENOTSUP)
        return old_agent_refuse(request->feature);
    return agent_explain(request->sandbox, request->err);
}

/* If the agent fails while we are sending, it sends the cause before it closes the connection, so
 * this also reads after a reset. */
int guest_request_finish(struct guest_request *request, int result)
{
    struct frame frame;

    if (result < 0 && (request->err->code != ECONNRESET || request->channel.fd < 0))
        return guest_request_fail(request);
    if (channel_expect(&request->channel, FRAME_DONE, &frame, request->err) < 0 || result < 0)
        return guest_request_fail(request);
    return 0;
}
