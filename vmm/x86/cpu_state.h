/* Saves one vCPU's part of a snapshot. The vCPU must be paused. */
#pragma once

#include "vmm/x86/cpuid.h"

int cpu_state_save(const struct vm *vm, int vcpu, const struct cpuid *cpuid, bool baseline,
                   struct state_writer *writer, struct error *err);

/* Restores one vCPU. It fills `cpuid` with the saved CPUID, and checks that it fits the host.
 * `host` caches the host's CPUID between calls, and starts with a count of 0. */
int cpu_state_restore(const struct vm *vm, int vcpu, struct cpuid *host, struct cpuid *cpuid,
                      struct state_reader *reader, struct error *err);
