/* Handles a vCPU's exits from the guest. These are the machine's `struct vcpu_handlers`. */
#pragma once

#include "vmm/vcpus.h"

bool exit_try_on_vcpu(void *machine, struct kvm_run *run);
bool exit_handle_on_main(void *machine, struct vcpu *vcpu);
