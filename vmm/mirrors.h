/* Spares a busy disk the two exits that each interrupt costs, in which the driver
 * reads the interrupt status and acknowledges it.
 *
 * This needs "split_windows", which puts those two registers and all after them in a page of their
 * own. Once the device has raised many interrupts, a page of ordinary memory mirrors that page. The
 * VMM then sees no acknowledgement, so the bit for used buffers stays set. Linux does not mind
 * that.
 *
 * The VMM does not see a reset either. But a driver follows one with a write to the window's first
 * page, which removes the mirror. So does a change of the device's configuration. Only disks get
 * mirrors, because their driver waits for all requests before a reset. A network device could still
 * write into buffers that its driver has freed. */
#pragma once

#include "virtio/device.h"
#include "vmm/config.h"
#include "vmm/vm.h"

/* A zeroed struct has no mirrors. Each is at its device's index. */
struct mirrors {
    struct mirror {
        uint64_t interrupts;
        uint8_t *page; /* NULL while the device has no mirror */
    } each[DEVICES_MAX];
};

/* Call this before each interrupt of a device that has a split window. */
void mirrors_note_interrupt(struct mirrors *mirrors, const struct vm *vm, struct device *device);

/* Removes the device's mirror, if it has one, and applies any reset that the driver has made there.
 * Call it before handling a write to the device. */
void mirrors_remove(struct mirrors *mirrors, const struct vm *vm, struct device *device);
