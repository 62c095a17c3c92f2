/* Saves and restores kvm-clock. A guest compares it with the TSC, and stops using the TSC if they
 * diverge by a fraction of a millisecond. So it is saved and restored relative to `vcpu`'s TSC. */
#pragma once

#include "vmm/vm.h"

int kvmclock_save(const struct vm *vm, int vcpu, struct state_writer *writer, struct error *err);
/* The vCPU must be restored first. With `catch_up`, the clock gains the wall time that has passed
 * since the save. */
int kvmclock_restore(const struct vm *vm, int vcpu, bool catch_up, struct state_reader *reader,
                     struct error *err);
