/* Sends a layer through a pipe. The stream is an 8-byte count of runs, the runs, and then the pages
 * of each data run. The sender therefore never opens the layer's file, and is not charged for its
 * page cache. */
#pragma once

#include "snapshot/deferred.h"

/* Sends the layer. The pipe refers to the pages of `image` without copying them, so they must not
 * change until the receiver has read them. */
int stream_send(int pipe, const struct layer_index *index, const uint8_t *image, struct error *err);

/* Two empty files that can receive a layer. `small` gets a layer that has less than `small_below`
 * bytes of data, and `file` gets any other. */
struct layer_destination {
    int file, small;
    uint64_t small_below;
    /* If this is not NULL, the layer's pieces are left in it, and the caller must write them. */
    struct deferred_layer *deferred;
};

/* Receives a layer for an image of `size` bytes, which is a whole number of pages, and waits for
 * the end of the stream. The sender is not trusted. The call fails if it sends nothing for
 * `timeout_ms`. */
int stream_receive(int pipe, struct layer_destination destination, uint64_t size,
                   uint64_t timeout_ms, struct error *err);
