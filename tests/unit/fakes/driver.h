/* A guest's virtio driver, with a buffer for its memory. It reaches the device only through the
 * MMIO registers and the rings, and notifies only when the device has asked for that. */
#pragma once

#include <linux/virtio_config.h>
#include <linux/virtio_mmio.h>

#include "virtio/mmio.h"

#define PLAIN_FEATURES FEATURE(VIRTIO_F_VERSION_1)
#define LINUX_FEATURES \
    (PLAIN_FEATURES | FEATURE(VIRTIO_RING_F_EVENT_IDX) | FEATURE(VIRTIO_RING_F_INDIRECT_DESC))

#define READABLE(address, size) ((struct vring_desc){address, size, 0, 0})
#define WRITABLE(address, size) ((struct vring_desc){address, size, VRING_DESC_F_WRITE, 0})

struct driver_queue {
    struct queue_layout layout;
    struct vring ring;
    uint16_t next_descriptor, next_used;
    uint16_t notified; /* the available index at the last driver_kick */
};

struct driver {
    struct guest_memory memory; /* between two pages that fault */
    struct loop loop;
    struct device_host host;
    struct device *device; /* the test creates it on `host`; the driver destroys it */
    uint64_t features;
    struct driver_queue queues[DEVICE_QUEUES_MAX];
    uint64_t allocated;
    bool interrupted;
};

void driver_open(struct driver *driver, uint64_t memory_size);
void driver_close(struct driver *driver);

uint32_t driver_get(struct driver *driver, uint64_t offset);
void driver_set(struct driver *driver, uint64_t offset, uint32_t value);

/* Resets the device, and takes it to DRIVER_OK with empty rings at each queue's `layout`. */
void driver_start(struct driver *driver, uint64_t features);
bool driver_needs_reset(struct driver *driver);

/* Returns the address of fresh guest memory, which holds `data` unless that is NULL. */
uint64_t driver_allocate(struct driver *driver, const void *data, size_t size);
void *driver_at(struct driver *driver, uint64_t address);

/* Links the descriptors, and makes the chain available. Returns its head. */
uint16_t driver_add(struct driver *driver, unsigned queue, const struct vring_desc *parts,
                    size_t count);
/* Makes available whatever the table holds at `head`. */
void driver_offer(struct driver *driver, unsigned queue, uint16_t head);

/* Notifies the device if it wants that, then settles. */
void driver_kick(struct driver *driver, unsigned queue);
/* Turns the loop until nothing is due. */
void loop_settle(struct loop *loop);

/* The next used chain, or NULL. */
const struct vring_used_elem *driver_take(struct driver *driver, unsigned queue);
/* Turns the loop until there is one. */
const struct vring_used_elem *driver_await(struct driver *driver, unsigned queue);

/* The causes of the interrupt that was raised since the last call, or 0. Acknowledges them. */
uint32_t driver_take_interrupt(struct driver *driver);

/* Quiesces, saves and destroys the device. Memory stays, for the next device to restore into. */
struct state_reader driver_save(struct driver *driver);
/* Restores `device` and resumes it, as a machine does. Frees `saved`. */
int driver_restore(struct driver *driver, struct state_reader *saved, struct error *err);
