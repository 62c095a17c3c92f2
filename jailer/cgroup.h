/* Limits on a jail's CPU, memory and tasks, on cgroup v2, v1 and hybrid hosts. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define CGROUP_HIERARCHIES_MAX 5
#define CGROUP_CPU_PERIOD_US 100000 /* the kernel's default */

struct cgroup_limits {
    uint64_t cpu_percent; /* 100 for each whole processor */
    uint64_t memory_bytes;
    uint64_t tasks;
};

/* One cgroup, as a directory in each hierarchy that it needs. A zeroed one is empty. */
struct cgroup {
    struct cgroup_place {
        const struct hierarchy *hierarchy;
        unsigned controllers;
        char path[512];
    } places[CGROUP_HIERARCHIES_MAX];
    unsigned count;
};

enum cgroup_parent {
    CGROUP_UNDER_DAYFLY,
    CGROUP_UNDER_CALLER,
};

/* Works out the paths and makes nothing, so that they can be recorded first. Under Dayfly, an
 * empty name stands for the parent of all sandboxes there. */
int cgroup_plan(struct cgroup *cgroup, const char *name, enum cgroup_parent parent,
                struct error *err);
int cgroup_create(const struct cgroup *cgroup, const struct cgroup_limits *limits,
                  struct error *err);

/* Changes the limit of a cgroup that is in use. */
int cgroup_limit_memory(const struct cgroup *cgroup, uint64_t bytes, struct error *err);

/* Removes one directory of a plan, and waits a little for its processes to finish dying. */
int cgroup_remove(const char *path, struct error *err);

/* The lasting cgroup, with no limits, in which helpers outlive their caller's service. It is
 * beside the parent of the sandboxes, so that their cap on memory never stalls or kills a keeper.
 */
int cgroup_open_refuge(struct cgroup *cgroup, struct error *err);

/* fork() with clone `flags`, and with the child in `cgroup` by the time that it returns.
 * `pidfd` may be NULL. A child that cannot enter gets -1, with `*is_child` set.
 * Only for a process that has one thread. */
pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, int *pidfd, bool *is_child,
                  struct error *err);
