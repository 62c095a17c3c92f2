/* A baseline is a CPU that every host with the same vendor and x86-64 psABI level can provide. */
#pragma once

#include "snapshot/cpu_level.h"
#include "vmm/x86/cpuid.h"

/* Reduces the result of cpuid_read_host to `level`, for a guest with `memory_size` bytes. CPU_HOST
 * changes nothing. If the host lacks a feature, it fails with ENOTSUP and names the feature. */
int baseline_apply(struct cpuid *cpuid, enum cpu_level level, uint64_t memory_size,
                   struct error *err);
