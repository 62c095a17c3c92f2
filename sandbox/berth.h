/* The creator's connection to a berth. dayfly.h explains berths. */
#pragma once

#include "sandbox/dayfly.h"
#include "store/registry.h"

struct dayfly_berth {
    struct sandbox_id id;
    int socket;
};

/* Has the berth's placeholder start a keeper, which gets `keepers_end` as its first connection. */
int berth_start_keeper(const dayfly_berth *berth, int keepers_end, struct error *err);
