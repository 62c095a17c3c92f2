/* What happens when a vCPU leaves the guest. These are a machine's `struct vcpu_handlers`. */
#pragma once

#include "vmm/vcpus.h"

bool exit_try_on_vcpu(void *machine, struct kvm_run *run);
bool exit_handle_on_main(void *machine, struct vcpu *vcpu);
