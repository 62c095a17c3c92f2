#pragma once

#include "snapshot/working_set.h"
#include "vmm/machine.h"

/* Maps the working set for a guest whose vCPUs are restored, so that it need not fault each page
 * in. What the host cannot do is left to those faults. */
void prefault(const struct machine *machine, const struct working_set *set);
