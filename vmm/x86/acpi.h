/* The ACPI tables of a hardware-reduced platform: how a kernel finds its vCPUs and devices. */
#pragma once

#include "virtio/memory.h"

void acpi_write_tables(struct guest_memory *memory, unsigned vcpu_count, unsigned device_count);
