/* The processor that a guest is shown. */
#pragma once

#include "vmm/vm.h"

#define CPUID_LEAVES_MAX 256

/* Laid out as a struct kvm_cpuid2. */
struct cpuid {
    uint32_t count, padding;
    struct kvm_cpuid_entry2 leaves[CPUID_LEAVES_MAX];
};

/* Takes what a snapshot cannot carry out of what KVM offers. */
void cpuid_choose_features(struct cpuid *cpuid, bool has_tsc_deadline);

/* All that this host offers, after cpuid_choose_features. */
int cpuid_read_host(struct cpuid *cpuid, const struct vm *vm, struct error *err);

/* For a boot. Changes nothing unless the host itself is emulated. */
void cpuid_suit_emulator(struct cpuid *cpuid);

/* Makes it number `index` of `count` in one socket, whose cores have 1 or 2 `threads`. */
void cpuid_set_topology(struct cpuid *cpuid, unsigned index, unsigned count, unsigned threads);

/* Fails with EBADMSG, and names the feature, if `guest` has seen one that `host` lacks. */
int cpuid_check_fit(const struct cpuid *guest, const struct cpuid *host, struct error *err);
