/* Backs the densely filled parts of an in-memory layer with huge pages. */
#pragma once

#include "base/clock.h"
#include "snapshot/layer.h"

/* A block is dense if at least half of its pages hold data. The layer therefore uses at most twice
 * as much memory as its data. */
#define DENSE_PAGES_MIN (BLOCK_PAGES / 2)
/* If a huge page takes longer than this to allocate, the host had to compact its memory. */
#define DENSE_TIMEOUT_NS (5 * NS_PER_MS)

/* Allocates a huge page for each dense block of `layer`, which is a memfd that has its index but no
 * data yet. A huge page costs the host a quarter as much as 512 small pages do. The function stops
 * at the first block for which the host cannot supply one, as before Linux 6.1, or takes longer
 * than `timeout_ns`. Returns the number of blocks that got a huge page. */
size_t dense_reserve(int layer, const struct layer_index *index, int64_t timeout_ns);
