/* The cap on the memory of all sandboxes together, which the operator can set in a file. */
#pragma once

#include "base/error.h"

#define MEMORY_CAP_FILE "/etc/dayfly/memory-max"

struct memory_cap {
    uint64_t host_bytes, cap_bytes;
};

/* Without the file the cap follows from the host's size. After a failure `cap` has that default. */
int memory_cap_read(struct memory_cap *cap, struct error *err);
