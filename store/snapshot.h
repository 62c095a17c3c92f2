/* A sandbox at one instant, as open files. Every sandbox starts from one: a template's bake, a fork
 * of its parent, or a folder in the store. */
#pragma once

#include "base/socket.h"
#include "store/spec.h"

/* The most files in one stack, counting its image. */
#define SNAPSHOT_STACK_MAX 32

/* A copy of this struct only borrows the descriptors and JSON values, so do not close the copy. */
struct snapshot {
    struct sandbox_spec spec;
    json_t *policy;
    uint64_t quota_spent;       /* how much of the policy's egress quota has been used */
    char resolv_conf[PATH_MAX]; /* a path on the host; it is not stored with the snapshot */
    int state;
    struct fd_list memory, disk; /* each is an image, followed by its layers */
    /* A socket to the process that is still writing the last layer of memory, or -1. See
     * keeper/layer_writer.h. */
    int writer;
    bool stored; /* some of the files have had a name in the store */
};

/* clang-format off */
#define SNAPSHOT_INIT {.state = -1, .writer = -1}
/* clang-format on */

void snapshot_close(struct snapshot *snapshot);

/* Opens each file again, because two VMMs must not share a file's position or flags. */
int snapshot_reopen(struct snapshot *snapshot, struct error *err);
