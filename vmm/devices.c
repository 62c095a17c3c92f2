#include "vmm/devices.h"

#include <linux/virtio_mmio.h>
#include <string.h>

#include "base/socket.h"
#include "base/text.h"
#include "virtio/mmio.h"
#include "virtio/net.h"
#include "virtio/rng.h"
#include "virtio/vsock.h"
#include "vmm/mmds/host.h"
#include "vmm/paths.h"
#include "vmm/stacks.h"
#include "vmm/x86/layout.h"

_Static_assert(IRQ_VIRTIO + DEVICES_MAX <= IRQ_GENERATION, "each device needs a line");

/* Returns the slot in which a constructor should store the next device. */
static struct device **next_place(struct devices *devices)
{
    return &devices->each[devices->count];
}

/* Adds the device that a constructor has just stored to the count, and returns it. */
static struct device *keep(struct devices *devices)
{
    return devices->each[devices->count++];
}

static int add_drive(struct devices *devices, const struct device_sources *from,
                     const struct drive_config *drive, struct error *err)
{
    AUTO(stack_close) struct stack stack = {0};
    struct block_options options = {
        .id = drive->id,
        .read_only = drive->read_only,
        .flush = drive->cache_type == CACHE_WRITEBACK,
        .io_uring = drive->io_engine == ENGINE_ASYNC,
        .space = from->space,
    };

    if (stacks_open_drive(&stack, drive, err) < 0 ||
        block_create(&from->host, &stack, &options, next_place(devices), err) < 0)
        return error_wrap(err, "drive %s", drive->id);
    keep(devices)->limiters[0] = limiter_make(&drive->limiter);
    devices->drive_count++;
    return 0;
}

static int add_vsock(struct devices *devices, const struct device_sources *from, struct error *err)
{
    const struct config *config = from->config;
    struct vsock_options options = {
        .guest_cid = (uint32_t)config->guest_cid,
        .listener = claims_lend_socket(from->claims, config->vsock_path, err),
        .path = path_is_descriptor(config->vsock_path) ? NULL : config->vsock_path,
    };

    if (options.listener < 0)
        return error_wrap(err, "vsock");
    TRY(vsock_create(&from->host, &options, next_place(devices), err));
    devices->vsock = keep(devices);
    return 0;
}

static int add_entropy(struct devices *devices, const struct device_sources *from,
                       struct error *err)
{
    TRY(rng_create(&from->host, next_place(devices), err));
    devices->entropy = keep(devices);
    devices->entropy->limiters[0] = limiter_make(&from->config->entropy_limiter);
    return 0;
}

static int add_interface(struct devices *devices, const struct device_sources *from,
                         const struct interface_config *interface, struct error *err)
{
    AUTO_CLOSE int tap = claims_lend_tap(from->claims, interface->tap, err);
    struct net_options options = {.mtu = (uint16_t)interface->mtu};
    uint8_t mac[ETH_ALEN];

    if (tap < 0)
        return error_wrap(err, "interface %s", interface->id);
    if (interface->has_mmds &&
        !(options.neighbour = mmds_host_create(from->mmds, from->config->mmds.address, err)))
        return -1;
    options.mac = interface->mac && text_to_mac(interface->mac, mac) ? mac : NULL;
    options.on_demand = socket_is_seqpacket(tap);
    options.tap = fd_take(&tap);
    TRY(net_create(&from->host, &options, next_place(devices), err));

    struct device *device = keep(devices);
    device->limiters[NET_RECEIVE] = limiter_make(&interface->receive_limiter);
    device->limiters[NET_TRANSMIT] = limiter_make(&interface->transmit_limiter);
    return 0;
}

struct balloon_goals devices_balloon_goals(const struct config *config)
{
    return (struct balloon_goals){(uint32_t)(config->balloon.mib * MIB / PAGE_BYTES),
                                  (uint32_t)config->balloon.polling_seconds};
}

static int add_balloon(struct devices *devices, const struct device_sources *from,
                       struct error *err)
{
    const struct balloon_config *balloon = &from->config->balloon;
    struct balloon_options options = {devices_balloon_goals(from->config), balloon->deflate_on_oom,
                                      balloon->free_page_reporting};

    TRY(balloon_create(&from->host, &options, next_place(devices), err));
    devices->balloon = keep(devices);
    return 0;
}

int devices_create(struct devices *devices, const struct device_sources *from, const struct vm *vm,
                   struct error *err)
{
    const struct config *config = from->config;

    devices->windows = windows_lay_out(config->split_windows);
    for (unsigned i = 0; i < config->drive_count; i++)
        TRY(add_drive(devices, from, &config->drives[i], err));
    if (config->vsock_path)
        TRY(add_vsock(devices, from, err));
    if (config->has_entropy)
        TRY(add_entropy(devices, from, err));
    devices->interfaces = next_place(devices);
    for (unsigned i = 0; i < config->interface_count; i++)
        TRY(add_interface(devices, from, &config->interfaces[i], err));
    if (config->has_balloon)
        TRY(add_balloon(devices, from, err));

    for (unsigned i = 0; i < devices->count; i++) {
        struct device *device = devices->each[i];
        uint64_t doorbell = window_address(devices->windows, i) + VIRTIO_MMIO_QUEUE_NOTIFY;

        TRY(vm_wire_doorbell(vm, device->notification.fd, doorbell, err));
        device->line = IRQ_VIRTIO + i;
    }
    return 0;
}

void devices_close(struct devices *devices)
{
    while (devices->count > 0)
        device_destroy(devices->each[--devices->count]);
    *devices = (struct devices){0};
}

struct device *devices_find(const struct devices *devices, uint64_t address, uint64_t *offset)
{
    uint64_t index = (address - devices->windows.first) / devices->windows.stride;

    *offset = (address - devices->windows.first) % devices->windows.stride;
    return index < devices->count && *offset < MMIO_WINDOW_SIZE ? devices->each[index] : NULL;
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

void devices_forget_counts(struct devices *devices)
{
    for (unsigned i = 0; i < devices->count; i++)
        memset(devices->each[i]->counts, 0, sizeof devices->each[i]->counts);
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
