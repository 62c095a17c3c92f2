/* Writing into a guest whose agent lacks FRAME_WRITE, as in a snapshot taken by version 0.1.
 *
 * That agent's FRAME_PUT replaces a symbolic link, and makes root the owner of every file. So we
 * run the guest's own programs, if it has them, to resolve links and restore owners. */
#pragma once

#include <limits.h>

#include "sandbox/sandbox.h"

/* Sends a FRAME_PUT for `path`. A file that has no mode of its own gets `mode`. */
typedef int old_put_fn(void *context, const char *path, uint32_t mode);

struct old_write {
    dayfly_sandbox *sandbox;
    const char *path;
    const char *name; /* the name to use if `path` is a directory */
    uint32_t mode;
    bool keeps_mode; /* a file that is replaced keeps its mode */
    old_put_fn *put;
    void *context;
};

/* Both functions report failures in last_error(). */
int old_agent_write_file(const struct old_write *write);
int old_agent_write_tree(const struct old_write *write);

/* Fails with ENOTSUP, and a message that says that `what` needs a newer agent. */
int old_agent_refuse(const char *what);
