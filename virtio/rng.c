#include "virtio/rng.h"

#include <linux/virtio_ids.h>

#include "base/io.h"

static uint32_t fill(struct buffers *buffers)
{
    buffers_limit(buffers, RNG_REQUEST_MAX);
    for (unsigned i = 0; i < buffers->count; i++) {
        if (io_random(buffers->parts[i].iov_base, buffers->parts[i].iov_len) < 0)
            return 0;
    }
    return (uint32_t)buffers->size;
}

static void rng_serve(struct device *device)
{
    struct queue *queue = &device->queues[0];
    struct chain chain;

    for (unsigned i = 0; i < DEVICE_TURN_CHAINS; i++) {
        if (!device_pop(device, 0, &chain))
            return;

        uint32_t size = fill(&chain.writable);
        device_charge(device, 0, size);
        device->counts[RNG_BYTES] += size;
        queue_push(queue, chain.head, size);
    }
    device_serve_later(device);
}

static void rng_destroy(struct device *device)
{
    free(device);
}

static const struct device_ops rng_ops = {
    .name = "entropy",
    .id = VIRTIO_ID_RNG,
    .queue_count = 1,
    .serve = rng_serve,
    .destroy = rng_destroy,
};

int rng_create(const struct device_host *host, struct device **created, struct error *err)
{
    struct device *device = malloc(sizeof *device);

    if (!device)
        return error_errno(err, "cannot create the entropy device");
    if (device_init(device, &rng_ops, 0, host, err) < 0) {
        device_destroy(device);
        return -1;
    }
    *created = device;
    return 0;
}
