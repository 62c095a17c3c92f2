#include "snapshot/changes.h"

int changes_list(const struct bitmap *written, const struct bitmap *freed,
                 struct layer_index *index, struct error *err)
{
    *index = (struct layer_index){.size = written->bits * PAGE_BYTES};
    for (uint64_t page = 0, end; page < written->bits; page = end) {
        end = bitmap_run_end(written, page, written->bits);
        if (bitmap_test(written, page)) {
            TRY(layer_index_append(index, page, end - page, RUN_DATA, err));
            continue;
        }
        for (uint64_t stop; page < end; page = stop) {
            stop = bitmap_run_end(freed, page, end);
            if (bitmap_test(freed, page))
                TRY(layer_index_append(index, page, stop - page, RUN_ZERO, err));
        }
    }
    return 0;
}

/* Returns the number of pages between two neighbouring runs, or 0 if they may not be joined. */
static uint64_t gap_between(const struct layer_run *low, const struct layer_run *high)
{
    uint64_t gap = high->first - low->first - low->count;

    return low->kind == RUN_DATA && high->kind == RUN_DATA && gap <= CHANGES_GAP_MAX ? gap : 0;
}

/* Sets `chosen[n]` to the number of gaps of n pages that should be filled. */
static void choose_gaps(const struct layer_index *index, uint64_t chosen[CHANGES_GAP_MAX + 1])
{
    uint64_t excess = index->count - MIN(index->count, CHANGES_RUNS_WANTED);
    uint64_t budget = CHANGES_GAP_MAX;

    for (size_t i = 0; i < index->count; i++) {
        budget += index->runs[i].kind == RUN_DATA ? index->runs[i].count : 0;
        chosen[i > 0 ? gap_between(&index->runs[i - 1], &index->runs[i]) : 0]++;
    }
    chosen[0] = 0;
    for (uint64_t length = 1; length <= CHANGES_GAP_MAX; length++) {
        chosen[length] = MIN(chosen[length], MIN(excess, budget / length));
        excess -= chosen[length];
        budget -= chosen[length] * length;
    }
}

static void fill_gaps(struct layer_index *index)
{
    uint64_t chosen[CHANGES_GAP_MAX + 1] = {0};
    size_t kept = 0;

    choose_gaps(index, chosen);
    for (size_t i = 0; i < index->count; i++) {
        struct layer_run run = index->runs[i];
        uint64_t gap = kept > 0 ? gap_between(&index->runs[kept - 1], &run) : 0;

        if (chosen[gap] > 0) {
            chosen[gap]--;
            index->runs[kept - 1].count += (uint32_t)gap + run.count;
        } else {
            index->runs[kept++] = run;
        }
    }
    index->count = kept;
}

int changes_plan(const struct bitmap *written, const struct bitmap *freed,
                 struct layer_index *index, struct error *err)
{
    TRY(changes_list(written, freed, index, err));
    fill_gaps(index);
    return 0;
}
