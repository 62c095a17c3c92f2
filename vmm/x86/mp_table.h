/* Describes the processors and interrupt lines to a kernel without ACPI, as in MultiProcessor
 * Specification 1.4. */
#pragma once

#include "virtio/memory.h"

void mp_table_write(struct guest_memory *memory, unsigned vcpu_count);
