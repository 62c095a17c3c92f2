/* A layer file: pages at their own offsets, then an index of them. See docs/formats.md. */
#pragma once

#include <stdbool.h>

#include "base/bitmap.h"

#define LAYER_VERSION 1
#define LAYER_RUNS_MAX (UINT64_C(1) << 22)
#define LAYER_SIZE_MAX (8192 * GIB)

enum run_kind {
    RUN_DATA = 1,
    RUN_ZERO = 2,
};

/* In pages. An index holds runs in order, and they never overlap. */
struct layer_run {
    uint64_t first;
    uint32_t count;
    uint32_t kind;
};

struct layer_index {
    uint64_t size; /* of the whole image, in bytes */
    struct layer_run *runs;
    size_t count;
};

/* Adds pages after those already there: to the last run, if they continue it. */
int layer_index_append(struct layer_index *index, uint64_t first, uint64_t count,
                       enum run_kind kind, struct error *err);
/* Fills an empty index with a run of data for each run of set bits. */
int layer_index_from_pages(struct layer_index *index, uint64_t size, const struct bitmap *pages,
                           struct error *err);
void layer_index_free(struct layer_index *index);

/* True if the runs are in order, apart, and inside the image. */
bool layer_index_is_sound(const struct layer_index *index);

uint64_t layer_index_data_pages(const struct layer_index *index);

/* Reads and checks the index. A file that is no sound layer fails with EBADMSG. */
int layer_read_index(int fd, struct layer_index *index, struct error *err);

/* Turns a file that holds the pages into a layer. */
int layer_write_index(int fd, const struct layer_index *index, struct error *err);
