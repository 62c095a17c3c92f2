/* Runs a static program with nothing but the descriptors that it is given: in its own mount, PID,
 * IPC, UTS and network namespaces, with an empty root, no privileges and limits on everything. */
#pragma once

#include <sys/types.h>

#include "jailer/cgroup.h"

#define JAIL_FDS_MAX 80

struct jail {
    int program;
    char *const *arguments;
    const int *fds; /* fds[n] becomes descriptor n */
    size_t fd_count;
    uid_t uid; /* and group */
    const struct cgroup *cgroup;
    uint64_t tasks_max, open_files_max, file_size_max;
    bool keeps_network; /* stays in the caller's network namespace */
    int oom_score;      /* see oom.h; a jail with an empty `cgroup` keeps its caller's instead */
};

struct jailed_process {
    pid_t pid;
    int pidfd; /* -1 if there is none; otherwise the caller must reap it, even after a failure */
};

/* Returns once the program has been executed. It dies with the calling thread, which must be the
 * only one of its process. */
int jail_spawn(const struct jail *jail, struct jailed_process *process, struct error *err);
