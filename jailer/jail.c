#include "jailer/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/io.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS)
/* Any directory that every host has. Only the jail's own namespace sees the mount. */
#define ROOT_MOUNT_POINT "/proc"

static int enter_empty_root(struct error *err)
{
    unsigned long flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;

    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount("empty", ROOT_MOUNT_POINT, "tmpfs", flags, "mode=555") < 0 ||
        chdir(ROOT_MOUNT_POINT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 ||
        umount2(".", MNT_DETACH) < 0)
        return error_errno(err, "cannot make an empty root");
    return 0;
}

static int set_limits(const struct jail *jail, struct error *err)
{
    const struct {
        int resource;
        rlim_t limit;
    } limits[] = {
        {RLIMIT_NOFILE, jail->open_files_max},
        {RLIMIT_FSIZE, jail->file_size_max},
        {RLIMIT_NPROC, jail->tasks_max},
        {RLIMIT_MEMLOCK, 64 * KIB}, /* io_uring's rings */
        {RLIMIT_CORE, 0},
        {RLIMIT_MSGQUEUE, 0},
        {RLIMIT_RTPRIO, 0},
        {RLIMIT_NICE, 0},
    };

    for (size_t i = 0; i < ARRAY_LEN(limits); i++) {
        if (setrlimit(limits[i].resource, &(struct rlimit){limits[i].limit, limits[i].limit}) < 0)
            return error_errno(err, "cannot set resource limit %d", limits[i].resource);
    }
    return 0;
}

static int drop_privileges(uid_t uid, struct error *err)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    unsigned long capability = 0;

    while (prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) == 0)
        capability++;
    if (errno != EINVAL || capability == 0 || syscall(SYS_setgroups, 0, NULL) < 0 ||
        syscall(SYS_setresgid, uid, uid, uid) < 0 || syscall(SYS_setresuid, uid, uid, uid) < 0 ||
        syscall(SYS_capset, &header, none) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return error_errno(err, "cannot drop privileges");
    return 0;
}

/* A change of user clears the signal, so this comes after. A parent that has died by then has
 * closed its end of the report pipe. */
static int tie_to_parent(int report, struct error *err)
{
    struct pollfd parent = {.fd = report};

    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || poll(&parent, 1, 0) != 0)
        return error_errno(err, "cannot tie the jail to its keeper");
    return 0;
}

/* Moves `*fd` to a number that no descriptor of the jail will take. */
static int step_aside(int *fd)
{
    int moved = fcntl(*fd, F_DUPFD_CLOEXEC, JAIL_FDS_MAX);

    TRY(moved);
    *fd = moved;
    return 0;
}

static int place_descriptors(const struct jail *jail, int *program, int *report)
{
    int fds[JAIL_FDS_MAX];

    TRY(step_aside(program));
    TRY(step_aside(report));
    for (size_t i = 0; i < jail->fd_count; i++) {
        fds[i] = jail->fds[i];
        TRY(step_aside(&fds[i]));
    }
    for (size_t i = 0; i < jail->fd_count; i++)
        TRY(dup2(fds[i], (int)i));
    return close_range((unsigned)jail->fd_count, UINT_MAX, CLOSE_RANGE_CLOEXEC);
}

static int confine_and_execute(const struct jail *jail, int *report, struct error *err)
{
    int program = jail->program;

    if (place_descriptors(jail, &program, report) < 0)
        return error_errno(err, "cannot pass descriptors");

    /* A caller that the OOM killer spares would pass that on, and the memory limit could not act.
     */
    TRY(file_set(AT_FDCWD, "/proc/self/oom_score_adj", "0", err));
    TRY(enter_empty_root(err));
    TRY(set_limits(jail, err));
    TRY(drop_privileges(jail->uid, err));
    TRY(tie_to_parent(*report, err));
    execveat(program, "", jail->arguments, (char *[]){NULL}, AT_EMPTY_PATH);
    return error_errno(err, "cannot execute %s", jail->arguments[0]);
}

int jail_spawn(const struct jail *jail, struct prisoner *prisoner, struct error *err)
{
    int ends[2];
    bool is_child;

    if (jail->fd_count > JAIL_FDS_MAX)
        return error_set(err, E2BIG, "a jail takes at most %d descriptors", JAIL_FDS_MAX);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make the jail");

    AUTO_CLOSE int reports = ends[0];
    AUTO_CLOSE int report = ends[1];
    prisoner->pid = cgroup_fork(jail->cgroup, NAMESPACES | (jail->keeps_network ? 0 : CLONE_NEWNET),
                                &prisoner->pidfd, &is_child, err);
    if (is_child) {
        fd_close(&reports);
        if (prisoner->pid == 0)
            confine_and_execute(jail, &report, err);
        io_write(report, err, sizeof *err);
        _exit(EXIT_FAILURE);
    }

    fd_close(&report);
    if (prisoner->pid < 0 || io_read(reports, err, sizeof *err) == sizeof *err)
        return error_wrap(err, "cannot make the jail");
    return 0;
}
