/* Lets a restore skip the check that a guest's CPUID fits the host. The check needs the host's own
 * CPUID, which is slow to read where each cpuid instruction traps.
 *
 * A running guest's CPUID fits. So a saved state records a hash of that CPUID and of this instance
 * of KVM, and a restore that computes the same hash needs no check. The hash is no
 * secret, so the features that the VMM hides must still be refused. */
#pragma once

#include "vmm/x86/cpuid.h"

#define FIT_PROOF_NONE 0

/* Returns FIT_PROOF_NONE if this instance of KVM cannot be told from others. */
uint64_t fit_proof_make(const struct vm *vm, const struct cpuid *cpuid);
