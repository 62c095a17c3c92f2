/* Turns the bitmaps of changed memory pages into the runs of a new layer. */
#pragma once

#include "base/bitmap.h"
#include "snapshot/layer.h"

/* Every restore needs one mapping for each run. So the plan joins neighbouring runs by including
 * the pages between them, shortest gaps first, until only CHANGES_RUNS_WANTED runs are left. It
 * adds at most as many pages as were written, plus CHANGES_GAP_MAX. A gap of more than
 * CHANGES_GAP_MAX pages would cost more to write than the extra run costs. */
#define CHANGES_RUNS_WANTED 128
#define CHANGES_GAP_MAX 4

/* Fills `index` with data runs for written pages, and zero runs for pages that were only freed. */
int changes_list(const struct bitmap *written, const struct bitmap *freed,
                 struct layer_index *index, struct error *err);

/* Works like changes_list, and then joins runs. */
int changes_plan(const struct bitmap *written, const struct bitmap *freed,
                 struct layer_index *index, struct error *err);
