/* Each command runs in its own cgroup, which its descendants cannot leave by forking or calling
 * setsid. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

struct group {
    int fd;
    unsigned number;
};

/* Call this once, before any group is opened. */
int groups_init(struct error *err);

/* Creates the group's cgroup. It does nothing if the group is open already, so a caller can open
 * one in advance. */
int group_open(struct group *group, struct error *err);

/* Closes the group and removes its cgroup. If processes remain in it, a later group_close removes
 * the cgroup once they have exited. */
void group_close(struct group *group);

bool group_is_empty(const struct group *group);

/* Returns the processor time of all the processes that have been in the group. */
uint64_t group_cpu_ms(const struct group *group);

/* Sends SIGKILL to all processes in the group of that number, even if it has been closed. It does
 * not wait. */
int group_kill_members(unsigned number);

/* Kills all processes in the group, waits briefly for them to exit, and closes the group. */
void group_kill(struct group *group);
