/* Guest memory in pages of 2 MiB, from the host's pool. */
#pragma once

#include "base/error.h"

/* NULL on failure. Nothing is reserved, since hosts overcommit the pool: a guest that touches a
 * page when the pool is empty ends the VMM. */
uint8_t *huge_pages_map(uint64_t size, struct error *err);
