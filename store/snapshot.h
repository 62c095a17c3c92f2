/* A sandbox at one instant, as open files. Every sandbox starts from one: a template's bake, a fork
 * of its parent, or a folder in the store. */
#pragma once

#include "base/socket.h"
#include "store/spec.h"

/* The most files in one stack, counting its image. */
#define SNAPSHOT_STACK_MAX 32

/* A copy of the struct borrows all that it holds, and is not closed. */
struct snapshot {
    struct sandbox_spec spec;
    json_t *policy;
    uint64_t quota_spent;       /* of the policy's egress quota */
    char resolv_conf[PATH_MAX]; /* the host's, which is not stored with the snapshot */
    int state;
    struct fd_list memory, disk; /* each is an image, followed by its layers */
    bool stored;                 /* some of the files have had a name in the store */
};

/* clang-format off */
#define SNAPSHOT_INIT {.state = -1}
/* clang-format on */

void snapshot_close(struct snapshot *snapshot);

/* Opens each file again, because two VMMs must not share a file's position or flags. */
int snapshot_reopen(struct snapshot *snapshot, struct error *err);
