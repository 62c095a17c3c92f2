/* A processor that every host of one maker and one level of the x86-64 psABI can show. */
#pragma once

#include "snapshot/cpu_level.h"
#include "vmm/x86/cpuid.h"

/* Cuts what cpuid_read_host gave down to `level`, for a guest with `memory_size` bytes. CPU_HOST
 * changes nothing. Fails with ENOTSUP, and names it, if the host lacks something. */
int baseline_apply(struct cpuid *cpuid, enum cpu_level level, uint64_t memory_size,
                   struct error *err);
