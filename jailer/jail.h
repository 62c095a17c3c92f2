/* Runs a static program with nothing but the descriptors that it is given: in its own mount, PID,
 * IPC and UTS namespaces, with an empty root, no privileges and limits on everything. */
#pragma once

#include <sys/types.h>

#include "jailer/cgroup.h"

#define JAIL_FDS_MAX 80

enum jail_network {
    JAIL_NETWORK_OWN,    /* a new, empty namespace */
    JAIL_NETWORK_SHARED, /* see empty_network.h; the program must forbid itself to make sockets */
    JAIL_NETWORK_CALLERS,
};

struct jail {
    int program;
    char *const *arguments;
    const int *fds; /* fds[n] becomes descriptor n */
    size_t fd_count;
    uid_t uid; /* also used as the gid */
    const struct cgroup *cgroup;
    uint64_t tasks_max, open_files_max, file_size_max;
    enum jail_network network;
    int oom_score; /* see oom.h; if `cgroup` is empty, the jail keeps its caller's score */
    /* If this is not 0, that descriptor is the program's /proc/self instead. It leads out of the
     * jail, so the program must close it before it reads any input. */
    int proc_self_fd;
};

struct jailed_process {
    pid_t pid;
    int pidfd; /* -1 if there is none; otherwise the caller must reap it, even after a failure */
};

/* Starts the jail, and returns once its program has been executed. The program is killed when the
 * calling thread exits. The calling process must be single-threaded. */
int jail_spawn(const struct jail *jail, struct jailed_process *process, struct error *err);
