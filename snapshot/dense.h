/* Huge pages for the dense parts of a layer in memory. */
#pragma once

#include "snapshot/layer.h"

#define DENSE_BLOCK (2 * MIB)
/* So the layer takes at most twice the memory of its data. */
#define DENSE_PAGES_MIN (DENSE_BLOCK / PAGE_BYTES / 2)

/* Gives a huge page to each dense block of `layer`, a memfd that has its index and no data yet.
 * That costs the host a quarter of what 512 small pages would. Stops at the first block for which
 * the host has none, as before Linux 6.1, or takes longer than `patience_ns`. Returns how many got
 * one. */
size_t dense_reserve(int layer, const struct layer_index *index, int64_t patience_ns);
