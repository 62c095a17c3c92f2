/* The cap on the memory of all sandboxes together, which the operator can set in a file. */
#pragma once

#include "base/error.h"

#define MEMORY_CAP_FILE "/etc/dayfly/memory-max"

struct memory_cap {
    uint64_t host_bytes, cap_bytes;
};

/* Reads the cap. Without the file, the cap is a default that follows from the host's size. `cap`
 * also has that default after a failure. */
int memory_cap_read(struct memory_cap *cap, struct error *err);
