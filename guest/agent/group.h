/* A cgroup for each command: no descendant can leave it by forking or by setsid. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct group {
    int fd;
    unsigned number;
};

/* Once, before any group is made. */
int groups_init(struct error *err);

/* Does nothing if the group is open already, so it can be made ahead of need. */
int group_open(struct group *group, struct error *err);

/* The group goes when its last process has. */
void group_close(struct group *group);

bool group_is_empty(const struct group *group);

/* Kills all its processes, waits a while for them to go, and closes it. */
void group_kill(struct group *group);
