/* The shadow process is a child that holds a copy-on-write image of guest memory, and sends a layer
 * while the guest keeps running. It has the main thread's seccomp filter, and its pipe is its only
 * descriptor. */
#pragma once

#include "base/bitmap.h"

struct shadow {
    uint8_t *memory;
    const struct bitmap *written, *freed;
    int pipe;
    bool exact;           /* the layer has no page but those in the bitmaps */
    bool has_all_written; /* `written` has every page that was written since the restore */
};

/* Starts a shadow process that sends the pages in the two bitmaps, as `memory` holds them at this
 * instant. See snapshot/stream.h. If it fails later, the receiver sees a truncated stream. Nothing
 * waits for the child, so SIGCHLD must be ignored. */
int shadow_start(const struct shadow *shadow, struct error *err);
