/* A sandbox at one instant, as open files. Every sandbox starts from one: a template's bake, its
 * parent's fork, or a folder in the store. */
#pragma once

#include "base/json.h"
#include "base/socket.h"

/* The files of one stack, its image included. */
#define SNAPSHOT_STACK_MAX 32

struct snapshot {
    json_t *facts; /* at least template, cpus, memory_mib, disk_mib and labels */
    json_t *policy;
    int state;
    struct fd_list memory, disk; /* each an image, and then its layers */
    bool stored;                 /* some of them have had a name in the store */
};

#define SNAPSHOT_INIT \
    {                 \
        .state = -1   \
    }

void snapshot_close(struct snapshot *snapshot);

/* Sends `message`, which it takes over, with the snapshot added. Its descriptors follow `fds`. */
int snapshot_send(const struct snapshot *snapshot, int socket, json_t *message, struct fd_list fds,
                  struct error *err);

/* Takes the snapshot's descriptors off the end of `fds`. */
int snapshot_receive(struct snapshot *snapshot, json_t *message, struct fd_list *fds,
                     struct error *err);

/* Opens each file anew: two VMMs must not share a file's position or flags. */
int snapshot_reopen(struct snapshot *snapshot, struct error *err);
