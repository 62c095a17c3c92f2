#include "virtio/buffers.h"

#include <string.h>

/* Consumes up to `size` bytes of the first part, and returns them. */
static struct iovec take(struct buffers *buffers, size_t size)
{
    struct iovec *part = buffers->parts;
    struct iovec taken = {part->iov_base, MIN(size, part->iov_len)};

    part->iov_base = (char *)part->iov_base + taken.iov_len;
    part->iov_len -= taken.iov_len;
    buffers->size -= taken.iov_len;
    if (part->iov_len == 0) {
        buffers->parts++;
        buffers->count--;
    }
    return taken;
}

enum transfer {
    READ,
    WRITE,
    ZERO,
    SKIP
};

static inline bool consume(struct buffers *buffers, enum transfer transfer, char *host, size_t size)
{
    if (size > buffers->size)
        return false;
    for (size_t done = 0; done < size;) {
        struct iovec piece = take(buffers, size - done);

        if (transfer == READ)
            memcpy(host + done, piece.iov_base, piece.iov_len);
        else if (transfer == WRITE)
            memcpy(piece.iov_base, host + done, piece.iov_len);
        else if (transfer == ZERO)
            memset(piece.iov_base, 0, piece.iov_len);
        done += piece.iov_len;
    }
    return true;
}

bool buffers_read(struct buffers *buffers, void *out, size_t size)
{
    return consume(buffers, READ, out, size);
}

bool buffers_write(struct buffers *buffers, const void *data, size_t size)
{
    return consume(buffers, WRITE, (void *)data, size);
}

bool buffers_zero(struct buffers *buffers, size_t size)
{
    return consume(buffers, ZERO, NULL, size);
}

bool buffers_skip(struct buffers *buffers, size_t size)
{
    return consume(buffers, SKIP, NULL, size);
}

struct buffers buffers_front(const struct buffers *buffers, uint64_t size, struct iovec *parts)
{
    struct buffers front = {.parts = parts};

    for (; front.count < buffers->count && front.size < size; front.count++) {
        struct iovec part = buffers->parts[front.count];

        part.iov_len = MIN(part.iov_len, size - front.size);
        parts[front.count] = part;
        front.size += part.iov_len;
    }
    return front;
}

void buffers_limit(struct buffers *buffers, uint64_t size)
{
    *buffers = buffers_front(buffers, size, buffers->parts);
}
