/* Linux's 64-bit boot protocol: all that firmware and a boot loader would have done. */
#pragma once

#include "virtio/memory.h"
#include "vmm/config.h"

/* Loads the kernel, the initrd, the command line and the memory map. */
int boot_load(struct guest_memory *memory, const struct config *config, const char *command_line,
              uint64_t *entry, struct error *err);

/* For every vCPU, after its CPUID. */
int boot_prepare_vcpu(int vcpu, struct error *err);

/* Puts the first vCPU at `entry`, in long mode, with the lowest 4 GiB mapped one to one. */
int boot_enter(int vcpu, struct guest_memory *memory, uint64_t entry, struct error *err);
