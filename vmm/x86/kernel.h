/* Loads a 64-bit Linux kernel: a bzImage or an ELF vmlinux. */
#pragma once

#include <asm/bootparam.h>

#include "virtio/memory.h"

#define KERNEL_SEGMENTS_MAX 32

struct kernel {
    uint64_t entry;
    uint64_t end;               /* the end of the memory that the kernel needs while it starts */
    struct setup_header header; /* a bzImage's own header, or one made up for an ELF kernel */
};

int kernel_load(struct kernel *kernel, int fd, struct guest_memory *memory, struct error *err);
