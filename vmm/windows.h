/* Where the guest finds the registers of each virtio device. */
#pragma once

#include <linux/virtio_mmio.h>

#include "virtio/mmio.h"
#include "vmm/x86/layout.h"

/* In a split window, a new page begins at this register. See mirrors.h. */
#define WINDOW_SPLIT VIRTIO_MMIO_INTERRUPT_STATUS

/* A device's window begins at `first`, plus `stride` for each device before it. */
struct windows {
    uint64_t first, stride;
};

static inline struct windows windows_lay_out(bool split)
{
    return split ? (struct windows){LAYOUT_VIRTIO + PAGE_BYTES - WINDOW_SPLIT, 2 * PAGE_BYTES}
                 : (struct windows){LAYOUT_VIRTIO, MMIO_WINDOW_SIZE};
}

static inline uint64_t window_address(struct windows windows, unsigned index)
{
    return windows.first + index * windows.stride;
}
