#include "virtio/device.h"

#include <errno.h>
#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/io.h"
#include "base/log.h"

#define COMMON_FEATURES                                               \
    (FEATURE(VIRTIO_F_VERSION_1) | FEATURE(VIRTIO_RING_F_EVENT_IDX) | \
     FEATURE(VIRTIO_RING_F_INDIRECT_DESC))

struct saved_device {
    uint32_t id;
    uint32_t interrupt_status;
    struct device_registers registers;
    uint16_t positions[DEVICE_QUEUES_MAX];
    uint16_t padding;
};
_Static_assert(sizeof(struct saved_device) == 136, "this layout is stored");

static void on_notification(struct watch *watch, uint32_t events)
{
    (void)events;
    device_serve(CONTAINER_OF(watch, struct device, notification));
}

int device_init(struct device *device, const struct device_ops *ops, uint64_t features,
                const struct device_host *host, struct error *err)
{
    *device = (struct device){
        .ops = ops,
        .memory = host->memory,
        .loop = host->loop,
        .offered = features | COMMON_FEATURES,
        .notification = {eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), on_notification},
        .interrupt_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC),
    };

    /* Each write to an eventfd is an edge, so nobody has to read it. */
    if (device->notification.fd < 0 || device->interrupt_fd < 0 ||
        loop_watch(host->loop, &device->notification, EPOLLIN | EPOLLET) < 0)
        return error_errno(err, "cannot create the %s device's events", ops->name);
    return 0;
}

void device_destroy(struct device *device)
{
    device_quiesce(device);
    loop_drop(device->loop, &device->notification);
    fd_close(&device->interrupt_fd);
    device->ops->destroy(device);
}

bool device_is_active(const struct device *device)
{
    return (device->registers.status & (VIRTIO_CONFIG_S_DRIVER_OK | VIRTIO_CONFIG_S_NEEDS_RESET)) ==
           VIRTIO_CONFIG_S_DRIVER_OK;
}

static void interrupt(struct device *device, uint32_t cause)
{
    atomic_fetch_or(&device->interrupt_status, cause);
    event_raise(device->interrupt_fd);
}

static void fail(struct device *device, const char *fault)
{
    if (!device->fault_logged)
        log_warning("stopped the %s device until the guest resets it: %s", device->ops->name,
                    fault);
    device->fault_logged = true;
    device->registers.status |= VIRTIO_CONFIG_S_NEEDS_RESET;
    interrupt(device, VIRTIO_MMIO_INT_CONFIG);
}

static bool features_are_acceptable(const struct device *device)
{
    uint64_t features = device->registers.features;

    return (features & ~device->offered) == 0 && features & FEATURE(VIRTIO_F_VERSION_1);
}

/* Returns what is wrong, or NULL. A queue that the driver left out stays empty. */
static const char *activate(struct device *device, const uint16_t *positions)
{
    const struct device_registers *registers = &device->registers;

    if (!(registers->status & VIRTIO_CONFIG_S_FEATURES_OK) || !features_are_acceptable(device))
        return "no features were agreed";
    for (unsigned i = 0; i < device->ops->queue_count; i++) {
        if (registers->queues[i].ready &&
            !queue_activate(&device->queues[i], device->memory, &registers->queues[i],
                            registers->features, positions[i]))
            return device->queues[i].fault;
    }
    return NULL;
}

static void reset(struct device *device)
{
    device_quiesce(device);
    if (device->ops->reset)
        device->ops->reset(device);
    memset(&device->registers, 0, sizeof device->registers);
    memset(device->queues, 0, sizeof device->queues);
    atomic_store(&device->interrupt_status, 0);
}

void device_set_status(struct device *device, uint32_t status)
{
    static const uint16_t from_the_start[DEVICE_QUEUES_MAX];
    uint32_t added = status & UINT8_MAX & ~device->registers.status;

    if (status == 0) {
        reset(device);
        return;
    }
    if (!features_are_acceptable(device))
        added &= ~(uint32_t)VIRTIO_CONFIG_S_FEATURES_OK;

    /* Only a reset clears a bit, so the queues are activated once. */
    device->registers.status |= added;
    if (added & VIRTIO_CONFIG_S_DRIVER_OK) {
        const char *fault = activate(device, from_the_start);

        if (fault)
            fail(device, fault);
        device_serve_later(device);
    }
}

void device_serve(struct device *device)
{
    if (device_is_active(device)) {
        device->ops->serve(device);
        device_publish(device);
    }
}

void device_serve_later(struct device *device)
{
    event_raise(device->notification.fd);
}

void device_publish(struct device *device)
{
    bool wanted = false;

    for (unsigned i = 0; i < device->ops->queue_count; i++) {
        wanted |= queue_take_interrupt(&device->queues[i]);
        if (device->queues[i].fault && device_is_active(device))
            fail(device, device->queues[i].fault);
    }
    if (wanted)
        interrupt(device, VIRTIO_MMIO_INT_VRING);
}

void device_quiesce(struct device *device)
{
    if (device->ops->quiesce) {
        device->ops->quiesce(device);
        device_publish(device);
    }
}

void device_save(struct device *device, struct state_writer *writer)
{
    struct saved_device saved = {
        .id = device->ops->id,
        .interrupt_status = atomic_load(&device->interrupt_status),
        .registers = device->registers,
    };

    for (unsigned i = 0; i < device->ops->queue_count; i++)
        saved.positions[i] = device->queues[i].next_used;
    state_put(writer, "VDEV", &saved, sizeof saved);
    if (device->ops->save)
        device->ops->save(device, writer);
}

int device_restore(struct device *device, struct state_reader *reader, struct error *err)
{
    struct saved_device saved;

    TRY(state_get(reader, "VDEV", &saved, sizeof saved, err));
    device->registers = saved.registers;

    const char *fault = saved.id != device->ops->id ? "it was saved as another kind" : NULL;
    if (!fault && device_is_active(device))
        fault = activate(device, saved.positions);
    if (fault)
        return error_set(err, EBADMSG, "the state of the %s device is corrupt: %s",
                         device->ops->name, fault);
    if (device->ops->restore)
        TRY(device->ops->restore(device, reader, err));

    /* KVM may deliver an irqfd from a worker, so the saved irqchip can lack this interrupt. */
    if (saved.interrupt_status)
        interrupt(device, saved.interrupt_status);
    return 0;
}
