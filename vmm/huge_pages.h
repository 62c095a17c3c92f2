/* Maps guest memory in 2 MiB pages, from the host's hugetlb pool. */
#pragma once

#include "base/error.h"

/* Returns NULL on failure. It reserves no pages, because hosts overcommit the pool. If the guest
 * touches a new page while the pool is empty, the VMM dies. */
uint8_t *huge_pages_map(uint64_t size, struct error *err);
