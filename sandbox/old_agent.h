/* Writing into a guest whose agent lacks FRAME_WRITE, as in a snapshot that version 0.1 took.
 *
 * Its FRAME_PUT replaces a link, and gives every file to root. So the guest's own programs resolve
 * the links and restore the owners, where it has them. */
#pragma once

#include <limits.h>

#include "sandbox/sandbox.h"

/* Sends a FRAME_PUT for `path`. A file that has no mode of its own gets `mode`. */
typedef int old_put_fn(void *context, const char *path, uint32_t mode);

struct old_write {
    dayfly_sandbox *sandbox;
    const char *path;
    const char *name; /* that it gets if `path` is a directory */
    uint32_t mode;
    bool keeps_mode; /* of a file that is replaced */
    old_put_fn *put;
    void *context;
};

/* Their errors are the library's: last_error(). */
int old_agent_write_file(const struct old_write *write);
int old_agent_write_tree(const struct old_write *write);

/* Always -1, with ENOTSUP. `what` begins the message. */
int old_agent_refuse(const char *what);
