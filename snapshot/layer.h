/* A layer file holds pages at their own offsets, followed by an index. See docs/formats.md. */
#pragma once

#include <stdbool.h>

#include "base/bitmap.h"

#define LAYER_VERSION 1
#define LAYER_RUNS_MAX (UINT64_C(1) << 22)
#define LAYER_SIZE_MAX (8192 * GIB)

/* A block is an aligned range of memory that one huge page can hold. */
#define BLOCK_PAGES (HUGE_PAGE_BYTES / PAGE_BYTES)

enum run_kind {
    RUN_DATA = 1,
    RUN_ZERO = 2,
};

/* A range of pages. The runs in an index are sorted, and never overlap. */
struct layer_run {
    uint64_t first;
    uint32_t count;
    uint32_t kind;
};

struct layer_index {
    uint64_t size; /* the size of the whole image, in bytes */
    struct layer_run *runs;
    size_t count;
};

/* Appends pages that lie after all existing runs. It extends the last run if they continue it. */
int layer_index_append(struct layer_index *index, uint64_t first, uint64_t count,
                       enum run_kind kind, struct error *err);
/* Fills an empty index with one data run for each run of set bits in `pages`. */
int layer_index_from_pages(struct layer_index *index, uint64_t size, const struct bitmap *pages,
                           struct error *err);
void layer_index_free(struct layer_index *index);

/* Returns true if the runs are sorted, do not overlap, and lie inside the image. */
bool layer_index_is_sound(const struct layer_index *index);

/* Returns the run that has the page, or NULL. */
const struct layer_run *layer_index_find(const struct layer_index *index, uint64_t page);

uint64_t layer_index_data_pages(const struct layer_index *index);

/* Reads and validates the index. Fails with EBADMSG if the file is not a valid layer. */
int layer_read_index(int fd, struct layer_index *index, struct error *err);

/* Appends the index to a file that holds the pages, which makes the file a layer. */
int layer_write_index(int fd, const struct layer_index *index, struct error *err);
