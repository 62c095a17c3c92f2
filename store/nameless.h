/* Files with no name, which the kernel removes with their last user. */
#pragma once

#include "base/error.h"

/* io_uring lets go of a VMM's files in the background. */
#define WRITERS_PATIENCE_MS 20000

/* On the file system of `dir`. */
int nameless_make(int dir, struct error *err);
int nameless_make_in_memory(struct error *err);

/* Waits until a read lease shows that nobody can write the file any more. `reader` must be open
 * for reading only. */
int nameless_await_frozen(int reader, const char *noun, int64_t deadline, struct error *err);

/* Swaps `*fd` for a reader of the same file, and waits until that is frozen. */
int nameless_freeze(int *fd, const char *noun, int64_t deadline, struct error *err);

/* Closes `*fd`, and gives the file a name once it is frozen. */
int nameless_publish(int *fd, int folder, const char *name, int64_t deadline, struct error *err);
