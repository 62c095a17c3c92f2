/* A layer on its way through a pipe: a count of runs in 8 bytes, the runs, then the pages of each
 * data run. So the sender never holds the layer's file, nor pays for its place in the cache. */
#pragma once

#include "snapshot/layer.h"

/* The pipe borrows the pages of `image`, so they must not change until they have been read. */
int stream_send(int pipe, const struct layer_index *index, const uint8_t *image, struct error *err);

/* Empty files: `small` for a layer with less data than `small_below`, and `file` for others. */
struct landing {
    int file, small;
    uint64_t small_below;
};

/* Makes a layer of an image of `size` bytes, a whole number of pages, and waits for the stream's
 * end. The sender is not trusted, and may be silent for `patience_ms`. */
int stream_receive(int pipe, struct landing landing, uint64_t size, uint64_t patience_ms,
                   struct error *err);
