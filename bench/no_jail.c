/* Replaces jailer/ in a keeper that is never installed. That keeper is a control: the benchmark
 * compares the time of a create with it, and the tests use it to show what the jail blocks. */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/clone.h"
#include "jailer/jail.h"

#define ARGUMENTS_MAX 24

int cgroup_plan(struct cgroup *cgroup, const char *name, enum cgroup_parent parent,
                struct error *err)
{
    (void)name, (void)parent, (void)err;
    cgroup->count = 0;
    return 0;
}

int cgroup_open_helpers(struct cgroup *cgroup, struct error *err)
{
    return cgroup_plan(cgroup, NULL, CGROUP_UNDER_DAYFLY, err);
}

int cgroup_create(const struct cgroup *cgroup, const struct cgroup_limits *limits,
                  struct error *err)
{
    (void)cgroup, (void)limits, (void)err;
    return 0;
}

int cgroup_limit_memory(const struct cgroup *cgroup, uint64_t bytes, struct error *err)
{
    (void)cgroup, (void)bytes, (void)err;
    return 0;
}

int cgroup_remove(const char *path, struct error *err)
{
    (void)path, (void)err;
    return 0;
}

int cgroup_daemonize(const struct cgroup *cgroup, struct error *err)
{
    (void)cgroup;
    return clone_and_exit((struct clone_args){.exit_signal = SIGCHLD}) < 0
               ? error_errno(err, "cannot start a process")
               : 0;
}

pid_t cgroup_fork(const struct cgroup *cgroup, uint64_t flags, int *pidfd, bool *is_child,
                  struct error *err)
{
    pid_t pid = fork();

    (void)cgroup, (void)flags;
    *is_child = pid == 0;
    if (pid > 0 && pidfd)
        *pidfd = (int)syscall(SYS_pidfd_open, pid, 0);
    return pid < 0 ? error_errno(err, "cannot start a process") : pid;
}

int jail_spawn(const struct jail *jail, struct jailed_process *process, struct error *err)
{
    char *arguments[ARGUMENTS_MAX] = {jail->arguments[0], "--no-seccomp"};
    int fds[JAIL_FDS_MAX];
    bool is_child;

    TRY(process->pid = cgroup_fork(NULL, 0, &process->pidfd, &is_child, err));
    if (!is_child)
        return 0;

    int program = fcntl(jail->program, F_DUPFD_CLOEXEC, JAIL_FDS_MAX);
    for (size_t i = 1; jail->arguments[i] && i + 2 < ARGUMENTS_MAX; i++)
        arguments[i + 1] = jail->arguments[i];
    for (size_t i = 0; i < jail->fd_count; i++)
        fds[i] =
            fcntl(i > 0 && (int)i == jail->proc_self_fd ? open("/proc/self", O_RDONLY | O_CLOEXEC)
                                                        : jail->fds[i],
                  F_DUPFD_CLOEXEC, JAIL_FDS_MAX);
    for (size_t i = 0; i < jail->fd_count; i++)
        dup2(fds[i], (int)i);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execveat(program, "", arguments, (char *[]){NULL}, AT_EMPTY_PATH);
    _exit(EXIT_FAILURE);
}
