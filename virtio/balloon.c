#include "virtio/balloon.h"

#include <linux/virtio_balloon.h>

enum {
    INFLATE_QUEUE,
    DEFLATE_QUEUE,
    REPORT_QUEUE,
    QUEUE_COUNT
};

/* A report is served whole, and can name all of memory many times over. So each is a turn. */
static void balloon_serve(struct device *device)
{
    struct chain chain;

    for (unsigned i = 0; i < QUEUE_COUNT; i++) {
        if (!queue_pop(&device->queues[i], &chain))
            continue;
        for (unsigned part = 0; i == REPORT_QUEUE && part < chain.writable.count; part++)
            memory_discard(device->memory, chain.writable.parts[part].iov_base,
                           chain.writable.parts[part].iov_len);
        queue_push(&device->queues[i], chain.head, 0);
        device_serve_later(device);
    }
}

static void balloon_destroy(struct device *device)
{
    free(device);
}

static const struct device_ops balloon_ops = {
    .name = "balloon",
    .id = VIRTIO_ID_BALLOON,
    .queue_count = QUEUE_COUNT,
    .serve = balloon_serve,
    .destroy = balloon_destroy,
};

/* PAGE_POISON is not offered: a guest that has it counts on what its free pages hold. */
int balloon_create(const struct device_host *host, bool reporting, struct device **created,
                   struct error *err)
{
    uint64_t features = reporting ? FEATURE(VIRTIO_BALLOON_F_REPORTING) : 0;
    struct device *device = malloc(sizeof *device);

    if (!device)
        return error_errno(err, "cannot create the balloon");
    if (device_init(device, &balloon_ops, features, host, err) < 0) {
        device_destroy(device);
        return -1;
    }
    *created = device;
    return 0;
}
