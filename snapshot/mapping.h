/* Maps a stack of layers as private, copy-on-write memory. */
#pragma once

#include "snapshot/stack.h"

/* The most layer extents to map. Each one can split another mapping in two, and by default the
 * kernel allows a process 65,530 mappings. */
#define MAPPINGS_MAX 16384

/* Maps a stack that has no top and whose size is a whole number of pages. Returns NULL on failure.
 *
 * It neither reads nor reserves memory, with two exceptions: it copies single-page extents of the
 * layers, and it copies the shortest extents if there are more than `mappings_max`. The caller may
 * close the files afterwards. No other thread may map memory during the call. */
uint8_t *stack_map(const struct stack *stack, size_t mappings_max, struct error *err);
