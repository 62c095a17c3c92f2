/* Implements Linux's 64-bit boot protocol, in place of firmware and a boot loader. */
#pragma once

#include "virtio/memory.h"
#include "vmm/config.h"

/* Loads the kernel, the initrd, the command line and the memory map. */
int boot_load(struct guest_memory *memory, const struct config *config, const char *command_line,
              uint64_t *entry, struct error *err);

/* Sets a vCPU's initial MSRs. Call it for every vCPU, after setting its CPUID. */
int boot_prepare_vcpu(int vcpu, struct error *err);

/* Puts the first vCPU at `entry`, in long mode, with the lowest 4 GiB mapped one to one. */
int boot_enter(int vcpu, struct guest_memory *memory, uint64_t entry, struct error *err);
