/* Finds the objects of a store that no manifest uses. Only objects that are named as Dayfly names
 * its own are considered. */
#pragma once

#include "transfer/session.h"

/* The order of removal. A push takes an index as proof that its chunks are there, so every index
 * must be gone before any chunk goes. */
enum garbage_stage {
    GARBAGE_MANIFESTS,
    GARBAGE_INDEXES,
    GARBAGE_CHUNKS,
    GARBAGE_STAGES,
};

/* A zeroed one is ready for use. */
struct garbage {
    json_t *stages[GARBAGE_STAGES]; /* arrays of [key, size] */
    uint64_t objects_kept;
    /* The keys that are in use. It is kept between searches, so no index is read twice. */
    json_t *used;
};

/* Lists the store and fills in `garbage`. The caller must keep pushes out. `now` is by the store's
 * clock. It fails if any manifest or index cannot be read, with ENOENT if a manifest has gone since
 * it was listed. */
int garbage_find(struct garbage *garbage, struct session *session, int64_t now, struct error *err);
void garbage_free(struct garbage *garbage);
