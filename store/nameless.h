/* Unnamed files, which the kernel removes when their last user closes them. A file is "frozen" once
 * no process has it open for writing. */
#pragma once

#include "base/error.h"

/* How long to wait for a file to freeze. io_uring releases a VMM's files in the background. */
#define WRITERS_TIMEOUT_MS 20000

/* Creates an unnamed file on the file system that holds `dir`. */
int nameless_make(int dir, struct error *err);
int nameless_make_in_memory(struct error *err);

/* Waits until a read lease shows that nobody can write the file any more. `reader` must be open
 * for reading only. */
int nameless_await_frozen(int reader, const char *noun, int64_t deadline, struct error *err);

/* Replaces `*fd` with a read-only descriptor of the same file, and waits until the file is
 * frozen. */
int nameless_freeze(int *fd, const char *noun, int64_t deadline, struct error *err);

/* Closes `*fd`, and gives the file a name once it is frozen. */
int nameless_publish(int *fd, int folder, const char *name, int64_t deadline, struct error *err);
