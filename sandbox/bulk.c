#include "sandbox/bulk.h"

#include <errno.h>

#include "base/io.h"
#include "sandbox/guest_request.h"

static int send_frames(struct guest_request *request, int frames, const char *path)
{
    ssize_t count;

    TRY(guest_request_start(request, FRAME_PUT, path));
    while ((count = io_read(frames, request->channel.buffer, FRAME_MAX)) > 0)
        TRY(channel_write(&request->channel, request->channel.buffer, (size_t)count, request->err));
    return count < 0 ? error_errno(request->err, "cannot read the tree for %s", path) : 0;
}

int bulk_send_tree(dayfly_sandbox *sandbox, int frames, const char *path)
{
    REQUEST(request, sandbox);

    return guest_request_finish(&request, send_frames(&request, frames, path));
}

/* Each extent starts on a page after the last one, so the guest can send no more than `size` bytes,
 * and is charged for every page that it touches. */
int bulk_take_extents(struct guest_request *request, uint64_t size, bulk_extent_fn *take,
                      void *context)
{
    for (uint64_t offset, end = 0;;) {
        struct frame frame;

        TRY(channel_receive(&request->channel, &frame, request->err));
        if (frame.type == FRAME_DONE)
            return 0;
        if (frame.type != FRAME_EXTENT)
            return frame_refuse(&frame, request->err);
        TRY(frame_take(&frame, &offset, sizeof offset, request->err));
        if (frame.size == 0 || offset < end || offset % PAGE_BYTES || offset > size ||
            frame.size > size - offset)
            return error_set(request->err, EPROTO, "a piece of the file is out of place");
        end = offset + frame.size;
        TRY(take(context, offset, frame.data, frame.size));
    }
}

struct sparse_file {
    int fd;
    uint64_t *budget;
};

static int store_extent(void *context, uint64_t offset, const void *data, size_t size)
{
    const struct sparse_file *file = context;

    if (__builtin_sub_overflow(*file->budget, ALIGN_UP(size, PAGE_BYTES), file->budget))
        return error_set(last_error(), EDQUOT, "the file is larger than it may be");
    if (io_pwrite(file->fd, data, size, offset) < 0)
        return error_errno(last_error(), "cannot store the file");
    return 0;
}

static int receive(dayfly_sandbox *sandbox, enum frame_type type, const char *path,
                   struct sparse_file file, uint64_t size)
{
    REQUEST(request, sandbox);

    if (guest_request_start(&request, type, path) < 0 ||
        bulk_take_extents(&request, size, store_extent, &file) < 0)
        return agent_explain(sandbox, request.err);
    return 0;
}

int bulk_receive_from_disk(dayfly_sandbox *sandbox, const char *path, int to, uint64_t size)
{
    return receive(sandbox, FRAME_GET_FROM_DISK, path, (struct sparse_file){to, &(uint64_t){size}},
                   size);
}

int bulk_receive_sparse(dayfly_sandbox *sandbox, const char *path, int to, uint64_t size,
                        uint64_t *budget)
{
    return receive(sandbox, FRAME_GET_SPARSE, path, (struct sparse_file){to, budget}, size);
}
