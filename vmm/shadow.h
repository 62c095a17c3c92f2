/* A copy-on-write shadow of guest memory: a child process, which sends a layer while the guest runs
 * on. It has the main thread's seccomp filter, and no descriptor but its pipe. */
#pragma once

#include "base/bitmap.h"

/* Sends what is in the two bitmaps, and in `memory`, at this instant. See snapshot/stream.h. A
 * failure after the start shows as a stream that ends too soon. The child must reap itself, so
 * SIGCHLD must be ignored. */
int shadow_start(uint8_t *memory, const struct bitmap *written, const struct bitmap *freed,
                 int pipe, struct error *err);
