/* Processors and interrupt lines for a kernel without ACPI: MultiProcessor Specification 1.4. */
#pragma once

#include "virtio/memory.h"

void mp_table_write(struct guest_memory *memory, unsigned vcpu_count);
