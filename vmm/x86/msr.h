/* Model-specific registers. The kernel's headers do not export their numbers. */
#pragma once

#include "vmm/vm.h"

#define MSR_TSC 0x10
#define MSR_ARCH_CAPABILITIES 0x10a
#define MSR_TSX_CONTROL 0x122
#define MSR_MISC_ENABLE 0x1a0
#define MSR_MTRR_DEFAULT_TYPE 0x2ff
#define MSR_TSC_DEADLINE 0x6e0

#define MISC_ENABLE_FAST_STRINGS 1
#define MTRR_ENABLED_WRITE_BACK 0x806

/* KVM takes fewer than 256 in one call. */
#define MSRS_MAX 255

int msr_read_tsc(int vcpu, uint64_t *tsc, struct error *err);
int msr_move_tsc(int vcpu, uint64_t tsc, struct error *err);

/* Reads the MSRs that belong in a snapshot, in the order in which they must be written back, and
 * returns their count. With `baseline`, it reads only those that a baseline CPU has. */
int msrs_read_all(const struct vm *vm, int vcpu, bool baseline,
                  struct kvm_msr_entry entries[MSRS_MAX], struct error *err);

int msrs_write(int vcpu, const struct kvm_msr_entry *entries, size_t count, struct error *err);

/* Returns true if the saved MSRs tell the guest that the CPU is free of a flaw which this host may
 * have. KVM itself accepts any such claim. Call this before writing the MSRs. */
bool msrs_claim_too_much(int vcpu, const struct kvm_msr_entry *entries, size_t count);
