/* Writes the hardware-reduced ACPI tables, in which the kernel finds its vCPUs and devices. */
#pragma once

#include "virtio/memory.h"
#include "vmm/windows.h"

void acpi_write_tables(struct guest_memory *memory, unsigned vcpu_count, unsigned device_count,
                       struct windows windows);
