#include "vmm/devices.h"

#include <fcntl.h>
#include <linux/virtio_mmio.h>

#include "base/tap.h"
#include "base/text.h"
#include "virtio/balloon.h"
#include "virtio/block.h"
#include "virtio/mmio.h"
#include "virtio/net.h"
#include "virtio/rng.h"
#include "virtio/vsock.h"
#include "vmm/paths.h"
#include "vmm/stacks.h"
#include "vmm/x86/layout.h"

_Static_assert(IRQ_VIRTIO + DEVICES_MAX <= IRQ_GENERATION, "each device needs a line");

static int add_drive(struct devices *devices, const struct drive_config *drive,
                     const struct device_host *host, struct error *err)
{
    AUTO(stack_close) struct stack stack = {0};
    struct block_options options = {
        .id = drive->id,
        .read_only = drive->read_only,
        .flush = drive->cache_type == CACHE_WRITEBACK,
        .io_uring = drive->io_engine == ENGINE_ASYNC,
    };

    if (stacks_open_drive(&stack, drive, err) < 0 ||
        block_create(host, &stack, &options, &devices->each[devices->count], err) < 0)
        return error_wrap(err, "drive %s", drive->id);
    devices->drive_count = ++devices->count;
    return 0;
}

static int add_vsock(struct devices *devices, const struct config *config,
                     const struct device_host *host, struct error *err)
{
    struct vsock_options options = {
        .guest_cid = (uint32_t)config->guest_cid,
        .listener = path_listen(config->vsock_path, err),
        .path = path_is_descriptor(config->vsock_path) ? NULL : config->vsock_path,
    };

    if (options.listener < 0)
        return error_wrap(err, "vsock");
    devices->socket_made = options.path;
    TRY(vsock_create(host, &options, &devices->each[devices->count], err));
    devices->count++;
    return 0;
}

static int add_interface(struct devices *devices, const struct interface_config *interface,
                         const struct device_host *host, struct error *err)
{
    AUTO_CLOSE int tap = path_is_descriptor(interface->tap) ? path_open(interface->tap, O_RDWR, err)
                                                            : tap_open(interface->tap, err);
    uint8_t mac[ETH_ALEN];

    if (tap < 0 || tap_prepare(tap, err) < 0)
        return error_wrap(err, "interface %s: %s", interface->id, interface->tap);

    struct net_options options = {fd_take(&tap),
                                  interface->mac && text_to_mac(interface->mac, mac) ? mac : NULL};
    TRY(net_create(host, &options, &devices->each[devices->count], err));
    devices->count++;
    return 0;
}

int devices_create(struct devices *devices, const struct config *config,
                   const struct device_host *host, const struct vm *vm, struct error *err)
{
    for (unsigned i = 0; i < config->drive_count; i++)
        TRY(add_drive(devices, &config->drives[i], host, err));
    if (config->vsock_path)
        TRY(add_vsock(devices, config, host, err));
    if (config->entropy) {
        TRY(rng_create(host, &devices->each[devices->count], err));
        devices->count++;
    }
    for (unsigned i = 0; i < config->interface_count; i++)
        TRY(add_interface(devices, &config->interfaces[i], host, err));
    if (config->balloon) {
        TRY(balloon_create(host, config->free_page_reporting, &devices->each[devices->count], err));
        devices->count++;
    }

    for (unsigned i = 0; i < devices->count; i++) {
        const struct device *device = devices->each[i];
        uint64_t doorbell = LAYOUT_VIRTIO + i * MMIO_WINDOW_SIZE + VIRTIO_MMIO_QUEUE_NOTIFY;

        TRY(vm_wire_doorbell(vm, device->notification.fd, doorbell, err));
        TRY(vm_wire_interrupt(vm, device->interrupt_fd, IRQ_VIRTIO + i, err));
    }
    return 0;
}

void devices_close(struct devices *devices)
{
    while (devices->count > 0)
        device_destroy(devices->each[--devices->count]);
    if (devices->socket_made)
        unlink(devices->socket_made);
    *devices = (struct devices){0};
}

struct device *devices_find(const struct devices *devices, uint64_t address)
{
    uint64_t index = (address - LAYOUT_VIRTIO) / MMIO_WINDOW_SIZE;

    return index < devices->count ? devices->each[index] : NULL;
}

void devices_quiesce(struct devices *devices)
{
    for (unsigned i = 0; i < devices->count; i++)
        device_quiesce(devices->each[i]);
}

void devices_resume(struct devices *devices)
{
    for (unsigned i = 0; i < devices->count; i++)
        device_serve(devices->each[i]);
}

int devices_seal(struct devices *devices, struct error *err)
{
    for (unsigned i = 0; i < devices->drive_count; i++)
        TRY(block_seal(devices->each[i], err));
    return 0;
}

void devices_mark_rings(struct devices *devices)
{
    for (unsigned i = 0; i < devices->count; i++) {
        for (unsigned queue = 0; queue < DEVICE_QUEUES_MAX; queue++)
            queue_mark_ring(&devices->each[i]->queues[queue]);
    }
}

void devices_save(struct devices *devices, struct state_writer *writer)
{
    for (unsigned i = 0; i < devices->count; i++)
        device_save(devices->each[i], writer);
}

int devices_restore(struct devices *devices, struct state_reader *reader, struct error *err)
{
    for (unsigned i = 0; i < devices->count; i++)
        TRY(device_restore(devices->each[i], reader, err));
    return 0;
}
