/* Saves and restores the records that every kind of device has in a state file. */
#include <errno.h>
#include <string.h>

#include "base/clock.h"
#include "virtio/device.h"

#define SAVED_QUEUES 3
_Static_assert(DEVICE_QUEUES_MAX == SAVED_QUEUES + 1, "one more queue has a record of its own");

struct saved_device {
    uint32_t id;
    uint32_t interrupt_status;
    uint64_t features;
    uint32_t status;
    uint32_t offered_page, features_page, queue_select;
    struct queue_layout queues[SAVED_QUEUES];
    uint16_t positions[SAVED_QUEUES];
    uint16_t padding;
};
_Static_assert(sizeof(struct saved_device) == 136, "this layout is stored");

struct saved_queue {
    struct queue_layout layout;
    uint64_t position;
};

static void save_limiters(const struct device *device, struct state_writer *writer)
{
    struct saved_limiter saved[DEVICE_LIMITERS_MAX];
    bool limited = false;

    for (unsigned i = 0; i < DEVICE_LIMITERS_MAX; i++) {
        saved[i] = limiter_save(&device->limiters[i], clock_now());
        limited |= limiter_limits(&device->limiters[i]);
    }
    if (limited)
        state_put(writer, "LIMT", saved, sizeof saved);
}

void device_save(struct device *device, struct state_writer *writer)
{
    const struct device_registers *registers = &device->registers;
    struct saved_queue last = {registers->queues[SAVED_QUEUES],
                               device->queues[SAVED_QUEUES].next_used};
    struct saved_device saved = {
        .id = device->ops->id,
        .interrupt_status = atomic_load(&device->interrupt_status),
        .features = registers->features,
        .status = registers->status,
        .offered_page = registers->offered_page,
        .features_page = registers->features_page,
        .queue_select = registers->queue_select,
    };

    for (unsigned i = 0; i < SAVED_QUEUES; i++) {
        saved.queues[i] = registers->queues[i];
        saved.positions[i] = device->queues[i].next_used;
    }
    state_put(writer, "VDEV", &saved, sizeof saved);
    if (device->ops->queue_count > SAVED_QUEUES)
        state_put(writer, "QUEU", &last, sizeof last);
    save_limiters(device, writer);
    if (device->ops->save)
        device->ops->save(device, writer);
}

static int restore_limiters(struct device *device, struct state_reader *reader, struct error *err)
{
    struct saved_limiter saved[DEVICE_LIMITERS_MAX];

    if (!state_next_is(reader, "LIMT"))
        return 0;
    TRY(state_get(reader, "LIMT", saved, sizeof saved, err));
    for (unsigned i = 0; i < DEVICE_LIMITERS_MAX; i++)
        limiter_restore(&device->limiters[i], &saved[i], clock_now());
    return 0;
}

int device_restore(struct device *device, struct state_reader *reader, struct error *err)
{
    uint16_t positions[DEVICE_QUEUES_MAX];
    struct saved_queue last = {0};
    struct saved_device saved;

    TRY(state_get(reader, "VDEV", &saved, sizeof saved, err));
    if (device->ops->queue_count > SAVED_QUEUES)
        TRY(state_get(reader, "QUEU", &last, sizeof last, err));
    TRY(restore_limiters(device, reader, err));

    device->registers = (struct device_registers){
        .features = saved.features,
        .status = saved.status,
        .offered_page = saved.offered_page,
        .features_page = saved.features_page,
        .queue_select = saved.queue_select,
        .queues[SAVED_QUEUES] = last.layout,
    };
    memcpy(device->registers.queues, saved.queues, sizeof saved.queues);
    memcpy(positions, saved.positions, sizeof saved.positions);
    positions[SAVED_QUEUES] = (uint16_t)last.position;

    const char *fault = saved.id != device->ops->id
                            ? "it was saved as another kind"
                            : device_revive(device, positions, saved.interrupt_status);
    if (fault)
        return error_set(err, EBADMSG, "the state of the %s device is corrupt: %s",
                         device->ops->name, fault);
    return device->ops->restore ? device->ops->restore(device, reader, err) : 0;
}
