/* A stack as private memory. */
#pragma once

#include "snapshot/stack.h"

/* Each mapping can split another, and the kernel allows a process 65,530 by default. */
#define MAPPINGS_MAX 16384

/* Maps a stack that has no top and a whole number of pages. Nothing is read or reserved, but for
 * the layers' single pages, and the shortest of more than `mappings_max` extents. The files may be
 * closed afterwards. No other thread may map memory meanwhile. NULL on failure. */
uint8_t *stack_map(const struct stack *stack, size_t mappings_max, struct error *err);
