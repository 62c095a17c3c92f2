/* The virtio-mmio transport (virtio 1.2, section 4.2). Offsets count from the device's window. */
#pragma once

#include "virtio/device.h"

#define MMIO_WINDOW_SIZE 0x1000

/* These handle the guest's accesses of `size` bytes, from 1 to 8. An access that the specification
 * does not allow reads as zeros and changes nothing. */
void mmio_read(struct device *device, uint64_t offset, void *data, size_t size);
void mmio_write(struct device *device, uint64_t offset, const void *data, size_t size);

/* Returns true for the interrupt status and ack registers, which any thread may access. */
bool mmio_is_thread_safe(uint64_t offset);
