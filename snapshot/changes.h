/* From the pages of memory that have changed to the runs of the layer that records them. */
#pragma once

#include "base/bitmap.h"
#include "snapshot/layer.h"

/* Each run costs every restore a mapping, so gaps are filled, the shortest first, until this few
 * are left. The filling is at most as large as what was written, plus one longest gap. A
 * longer gap would cost more to write than its run does. */
#define CHANGES_RUNS_WANTED 128
#define CHANGES_GAP_MAX 4

/* Written pages become data, and pages that were only freed become zeros. */
int changes_plan(const struct bitmap *written, const struct bitmap *freed,
                 struct layer_index *index, struct error *err);
