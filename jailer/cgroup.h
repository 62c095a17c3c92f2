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

/* One cgroup, which is a directory in each hierarchy that it needs. A zeroed struct has no
 * directories. */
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

/* Computes the cgroup's paths without creating anything, so that the caller can record them first.
 * With CGROUP_UNDER_DAYFLY, an empty name gives the parent cgroup of all sandboxes there. */
int cgroup_plan(struct cgroup *cgroup, const char *name, enum cgroup_parent parent,
                struct error *err);
int cgroup_create(const struct cgroup *cgroup, const struct cgroup_limits *limits,
                  struct error *err);

/* Changes the memory limit of a cgroup that is in use. */
int cgroup_limit_memory(const struct cgroup *cgroup, uint64_t bytes, struct error *err);

/* Removes one directory of a planned cgroup. It waits briefly for processes in it to finish
 * exiting. */
int cgroup_remove(const char *path, struct error *err);

/* Creates the permanent cgroup for helper processes that must outlive their caller's service. It
 * has no limits. It is a sibling of the sandboxes' parent cgroup, so that the sandboxes' memory cap
 * never stalls or kills a keeper. */
int cgroup_open_helpers(struct cgroup *cgroup, struct error *err);

/* Works like fork(), with extra clone `flags`. The child is in `cgroup` by the time that the call
 * returns in it. A child that cannot enter the cgroup gets -1, with `*is_child` set. `pidfd` may be
 * NULL. The calling process must be single-threaded. */
pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, int *pidfd, bool *is_child,
                  struct error *err);

/* Continues in a new process in the cgroup, while the calling process exits with status 0. The
 * caller must be single-threaded. */
int cgroup_daemonize(const struct cgroup *cgroup, struct error *err);

/* Executes a program, or returns with the reason in `err`. */
typedef void cgroup_child_fn(void *context, struct error *err);

/* Works like cgroup_fork, but faster: the child shares the caller's memory while it runs `run`, and
 * the caller waits until it has executed its program. The caller must be single-threaded, and must
 * reap `*pid` if that is positive, even after a failure. */
int cgroup_vfork(const struct cgroup *cgroup, uint64_t flags, cgroup_child_fn *run, void *context,
                 pid_t *pid, int *pidfd, struct error *err);
