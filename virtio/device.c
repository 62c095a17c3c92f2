#include "virtio/device.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/io.h"
#include "base/log.h"

#define COMMON_FEATURES                                               \
    (FEATURE(VIRTIO_F_VERSION_1) | FEATURE(VIRTIO_RING_F_EVENT_IDX) | \
     FEATURE(VIRTIO_RING_F_INDIRECT_DESC))

static void on_notification(struct watch *watch, uint32_t events)
{
    struct device *device = CONTAINER_OF(watch, struct device, notification);

    (void)events;
    device->counts[COUNTER_NOTIFICATIONS]++;
    device_serve(device);
}

static void on_alarm(struct alarm *alarm)
{
    device_serve(CONTAINER_OF(alarm, struct device, alarm));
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
        .controller = host->controller,
        .alarm = {on_alarm},
    };

    /* With EPOLLET, each write to an eventfd triggers an event, so nothing has to read it. */
    if (device->notification.fd < 0 ||
        loop_watch(host->loop, &device->notification, EPOLLIN | EPOLLET) < 0)
        return error_errno(err, "cannot create the %s device's events", ops->name);
    return 0;
}

void device_destroy(struct device *device)
{
    device_quiesce(device);
    loop_stop_alarm(device->loop, &device->alarm);
    loop_drop(device->loop, &device->notification);
    device->ops->destroy(device);
}

bool device_is_active(const struct device *device)
{
    return (device->registers.status & (VIRTIO_CONFIG_S_DRIVER_OK | VIRTIO_CONFIG_S_NEEDS_RESET)) ==
           VIRTIO_CONFIG_S_DRIVER_OK;
}

static void interrupt(struct device *device, uint32_t cause)
{
    device->counts[COUNTER_INTERRUPTS]++;
    atomic_fetch_or(&device->interrupt_status, cause);
    device->controller.pulse(device->controller.context, device->line);
}

static void fail(struct device *device, const char *fault)
{
    if (!device->fault_logged)
        log_warning("stopped the %s device until the guest resets it: %s", device->ops->name,
                    fault);
    device->fault_logged = true;
    device->counts[COUNTER_FAULTS]++;
    device->registers.status |= VIRTIO_CONFIG_S_NEEDS_RESET;
    interrupt(device, VIRTIO_MMIO_INT_CONFIG);
}

/* Interrupts the guest if buffers were pushed, or if it corrupted a queue and must reset the
 * device. */
static void publish(struct device *device)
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

static bool features_are_acceptable(const struct device *device)
{
    uint64_t features = device->registers.features;

    return (features & ~device->offered) == 0 && features & FEATURE(VIRTIO_F_VERSION_1);
}

/* Activates the queues. Returns a description of what is invalid, or NULL on success. A queue that
 * the driver did not set up stays empty. */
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

    /* Only a reset clears status bits, so the queues cannot be activated twice. */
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
        publish(device);
    }
}

void device_serve_later(struct device *device)
{
    event_raise(device->notification.fd);
}

void device_serve_at(struct device *device, int64_t deadline)
{
    loop_set_alarm(device->loop, &device->alarm, deadline);
}

static bool may_work(struct device *device, unsigned queue)
{
    int64_t ready = limiter_ready_at(&device->limiters[queue]);

    if (ready == 0 || ready <= clock_now())
        return true;
    device->counts[COUNTER_HOLDS + queue]++;
    device_serve_at(device, ready);
    return false;
}

void device_charge(struct device *device, unsigned queue, uint64_t bytes)
{
    if (limiter_limits(&device->limiters[queue]))
        limiter_charge(&device->limiters[queue], bytes, clock_now());
}

void device_set_bucket(struct device *device, unsigned queue, enum bucket_kind kind,
                       const struct bucket_options *options)
{
    device->limiters[queue].buckets[kind] = (struct bucket){*options};
    device_serve_later(device);
}

void device_announce_config(struct device *device)
{
    device->config_generation++;
    device->counts[COUNTER_CONFIG_CHANGES]++;
    if (device_is_active(device))
        interrupt(device, VIRTIO_MMIO_INT_CONFIG);
}

bool device_pop(struct device *device, unsigned queue, struct chain *chain)
{
    if (!queue_pop(&device->queues[queue], chain))
        return false;
    if (may_work(device, queue))
        return true;
    queue_unpop(&device->queues[queue]);
    return false;
}

void device_quiesce(struct device *device)
{
    if (device->ops->quiesce) {
        device->ops->quiesce(device);
        publish(device);
    }
}

const char *device_revive(struct device *device, const uint16_t *positions,
                          uint32_t interrupt_status)
{
    const char *fault = device_is_active(device) ? activate(device, positions) : NULL;

    /* Raise a pending interrupt again. If the state was saved with irqfds, its irqchip may not have
     * the interrupt. */
    if (!fault && interrupt_status)
        interrupt(device, interrupt_status);
    return fault;
}
