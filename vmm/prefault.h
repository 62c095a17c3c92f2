#pragma once

#include "snapshot/working_set.h"
#include "vmm/machine.h"

/* Maps the working set in advance, so that the guest need not fault each page in. The vCPUs must
 * already be restored. Pages that the host cannot map now are faulted in later.
 * `with_huge_layer` is the memory's stack if it has a huge layer that KVM can use, or else NULL. */
void prefault(const struct machine *machine, const struct working_set *set,
              const struct stack *with_huge_layer);
