/* Backs the densely filled parts of an in-memory layer with huge pages. */
#pragma once

#include "snapshot/layer.h"

#define DENSE_BLOCK (2 * MIB)
/* A block is dense if at least half of its pages hold data. The layer therefore uses at most twice
 * as much memory as its data. */
#define DENSE_PAGES_MIN (DENSE_BLOCK / PAGE_BYTES / 2)

/* Allocates a huge page for each dense block of `layer`, which is a memfd that has its index but no
 * data yet. A huge page costs the host a quarter as much as 512 small pages do. The function stops
 * at the first block for which the host cannot supply one, as before Linux 6.1, or takes longer
 * than `timeout_ns`. Returns the number of blocks that got a huge page. */
size_t dense_reserve(int layer, const struct layer_index *index, int64_t timeout_ns);
