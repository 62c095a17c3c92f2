#include "virtio/mmio.h"

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>
#include <string.h>

#define MMIO_MAGIC 0x74726976 /* "virt" */
#define MMIO_VERSION 2

bool mmio_is_thread_safe(uint64_t offset)
{
    return offset == VIRTIO_MMIO_INTERRUPT_STATUS || offset == VIRTIO_MMIO_INTERRUPT_ACK;
}

static struct queue_layout *selected_queue(struct device *device)
{
    uint32_t index = device->registers.queue_select;

    return index < device->ops->queue_count ? &device->registers.queues[index] : NULL;
}

static uint32_t read_register(struct device *device, uint64_t offset)
{
    const struct device_registers *registers = &device->registers;

    switch (offset) {
    case VIRTIO_MMIO_MAGIC_VALUE:
        return MMIO_MAGIC;
    case VIRTIO_MMIO_VERSION:
        return MMIO_VERSION;
    case VIRTIO_MMIO_DEVICE_ID:
        return device->ops->id;
    case VIRTIO_MMIO_DEVICE_FEATURES:
        return registers->offered_page < 2
                   ? (uint32_t)(device->offered >> 32 * registers->offered_page)
                   : 0;
    case VIRTIO_MMIO_QUEUE_NUM_MAX:
        return selected_queue(device) ? QUEUE_SIZE_MAX : 0;
    case VIRTIO_MMIO_QUEUE_READY:
        return selected_queue(device) ? selected_queue(device)->ready : 0;
    case VIRTIO_MMIO_INTERRUPT_STATUS:
        return atomic_load(&device->interrupt_status);
    case VIRTIO_MMIO_STATUS:
        return registers->status;
    case VIRTIO_MMIO_CONFIG_GENERATION:
        return device->config_generation;
    case VIRTIO_MMIO_SHM_BASE_LOW:
    case VIRTIO_MMIO_SHM_BASE_HIGH:
    case VIRTIO_MMIO_SHM_LEN_LOW:
    case VIRTIO_MMIO_SHM_LEN_HIGH:
        return UINT32_MAX; /* there is no shared memory region */
    default:
        return 0;
    }
}

void mmio_read(struct device *device, uint64_t offset, void *data, size_t size)
{
    memset(data, 0, size);
    if (offset < VIRTIO_MMIO_CONFIG && size == sizeof(uint32_t)) {
        uint32_t value = read_register(device, offset);

        memcpy(data, &value, size);
    } else if (offset >= VIRTIO_MMIO_CONFIG &&
               offset - VIRTIO_MMIO_CONFIG <= DEVICE_CONFIG_MAX - size) {
        _Alignas(uint64_t) uint8_t config[DEVICE_CONFIG_MAX] = {0};

        if (device->ops->read_config)
            device->ops->read_config(device, config);
        memcpy(data, config + (offset - VIRTIO_MMIO_CONFIG), size);
    }
}

static void set_half(uint64_t *whole, bool high, uint32_t value)
{
    *whole = high ? (uint32_t)*whole | (uint64_t)value << 32 : (*whole >> 32 << 32) | value;
}

static void write_queue_register(struct queue_layout *queue, uint64_t offset, uint32_t value)
{
    switch (offset) {
    case VIRTIO_MMIO_QUEUE_NUM:
        queue->size = value;
        break;
    case VIRTIO_MMIO_QUEUE_READY:
        queue->ready = value & 1;
        break;
    case VIRTIO_MMIO_QUEUE_DESC_LOW:
    case VIRTIO_MMIO_QUEUE_DESC_HIGH:
        set_half(&queue->descriptors, offset == VIRTIO_MMIO_QUEUE_DESC_HIGH, value);
        break;
    case VIRTIO_MMIO_QUEUE_AVAIL_LOW:
    case VIRTIO_MMIO_QUEUE_AVAIL_HIGH:
        set_half(&queue->available, offset == VIRTIO_MMIO_QUEUE_AVAIL_HIGH, value);
        break;
    case VIRTIO_MMIO_QUEUE_USED_LOW:
    case VIRTIO_MMIO_QUEUE_USED_HIGH:
        set_half(&queue->used, offset == VIRTIO_MMIO_QUEUE_USED_HIGH, value);
        break;
    default:
        break;
    }
}

void mmio_write(struct device *device, uint64_t offset, const void *data, size_t size)
{
    struct device_registers *registers = &device->registers;
    uint32_t value;

    if (size != sizeof value)
        return;
    memcpy(&value, data, size);

    switch (offset) {
    case VIRTIO_MMIO_DEVICE_FEATURES_SEL:
        registers->offered_page = value;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES_SEL:
        registers->features_page = value;
        break;
    case VIRTIO_MMIO_DRIVER_FEATURES:
        if (registers->features_page < 2 && !(registers->status & VIRTIO_CONFIG_S_FEATURES_OK))
            set_half(&registers->features, registers->features_page, value);
        break;
    case VIRTIO_MMIO_QUEUE_SEL:
        registers->queue_select = value;
        break;
    case VIRTIO_MMIO_QUEUE_NOTIFY:
        device_serve_later(device);
        break;
    case VIRTIO_MMIO_INTERRUPT_ACK:
        atomic_fetch_and(&device->interrupt_status, ~value);
        break;
    case VIRTIO_MMIO_STATUS:
        device_set_status(device, value);
        break;
    default:
        if (offset >= VIRTIO_MMIO_CONFIG && device->ops->write_config)
            device->ops->write_config(device, offset - VIRTIO_MMIO_CONFIG, value);
        else if (selected_queue(device) && !(registers->status & VIRTIO_CONFIG_S_DRIVER_OK))
            write_queue_register(selected_queue(device), offset, value);
    }
}
