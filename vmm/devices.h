/* Creates a machine's virtio devices from its description, and connects them to KVM. */
#pragma once

#include "virtio/balloon.h"
#include "virtio/block.h"
#include "vmm/claims.h"
#include "vmm/mmds/mmds.h"
#include "vmm/vm.h"
#include "vmm/windows.h"

/* A device's index in `each` sets its MMIO window and its interrupt line. Drives come first. */
struct devices {
    struct device *each[DEVICES_MAX];
    unsigned count, drive_count;
    struct windows windows;
    /* The entries of `each` by kind, or NULL if the machine has no such device. */
    struct device **interfaces, *vsock, *entropy, *balloon;
};

/* Everything that devices_create needs to build the devices. */
struct device_sources {
    const struct config *config;
    struct device_host host;
    struct claims *claims;
    struct mmds *mmds;
    struct space_options space;
};

int devices_create(struct devices *devices, const struct device_sources *from, const struct vm *vm,
                   struct error *err);
void devices_close(struct devices *devices);

struct balloon_goals devices_balloon_goals(const struct config *config);

/* Returns the device whose MMIO window contains `address`, or NULL. It stores the offset in that
 * window. */
struct device *devices_find(const struct devices *devices, uint64_t address, uint64_t *offset);

void devices_quiesce(struct devices *devices);
/* Serves every queue, because the guest will not repeat a notification lost in a pause or save. */
void devices_resume(struct devices *devices);

/* Makes each drive's top a layer. */
int devices_seal(struct devices *devices, struct error *err);

void devices_forget_counts(struct devices *devices);

/* Marks the used ring of every queue as dirty. See queue_mark_ring. */
void devices_mark_rings(struct devices *devices);

void devices_save(struct devices *devices, struct state_writer *writer);
int devices_restore(struct devices *devices, struct state_reader *reader, struct error *err);
