#include "jailer/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>

#include "base/io.h"
#include "jailer/confine.h"
#include "jailer/oom.h"

#define NAMESPACES (CLONE_NEWNS | CLONE_NEWPID | CLONE_NEWIPC | CLONE_NEWUTS)
/* The empty root is first mounted here. Any directory that every host has would do, because only
 * the jail's own namespace sees the mount. */
#define ROOT_MOUNT_POINT "/proc"

static int enter_empty_root(struct error *err)
{
    unsigned long flags = MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC;

    TRY(confine_mounts(MS_PRIVATE, err));
    if (mount("empty", ROOT_MOUNT_POINT, "tmpfs", flags, "mode=555") < 0 ||
        chdir(ROOT_MOUNT_POINT) < 0)
        return error_errno(err, "cannot make an empty root");
    return confine_root(err);
}

static int set_limits(const struct jail *jail, struct error *err)
{
    const struct resource_limit limits[] = {
        {"nofile", RLIMIT_NOFILE, jail->open_files_max},
        {"fsize", RLIMIT_FSIZE, jail->file_size_max},
        {"nproc", RLIMIT_NPROC, jail->tasks_max},
        {"memlock", RLIMIT_MEMLOCK, 64 * KIB}, /* for io_uring's rings */
        {"core", RLIMIT_CORE, 0},
        {"msgqueue", RLIMIT_MSGQUEUE, 0},
        {"rtprio", RLIMIT_RTPRIO, 0},
        {"nice", RLIMIT_NICE, 0},
    };

    return confine_resources(limits, ARRAY_LEN(limits), err);
}

/* Sets the parent-death signal. Call it after changing the user, which clears that signal. If the
 * parent has died already, its end of the report pipe is closed, and the poll detects that. */
static int tie_to_parent(int report, struct error *err)
{
    struct pollfd parent = {.fd = report};

    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || poll(&parent, 1, 0) != 0)
        return error_errno(err, "cannot tie the jail to its keeper");
    return 0;
}

/* Duplicates `*fd` to a number above those that the jail's descriptors will get. */
static int move_fd_up(int *fd)
{
    int moved = fcntl(*fd, F_DUPFD_CLOEXEC, JAIL_FDS_MAX);

    TRY(moved);
    *fd = moved;
    return 0;
}

static int place_descriptors(const struct jail *jail, int *program, int *report)
{
    int fds[JAIL_FDS_MAX];

    TRY(move_fd_up(program));
    TRY(move_fd_up(report));
    for (size_t i = 0; i < jail->fd_count; i++) {
        fds[i] = jail->fds[i];
        TRY(move_fd_up(&fds[i]));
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

    /* The memory limit could not be enforced if the jail inherited an exemption from the OOM
     * killer. */
    if (jail->cgroup->count > 0)
        TRY(oom_set_score(0, jail->oom_score, err));
    TRY(enter_empty_root(err));
    TRY(set_limits(jail, err));
    TRY(confine_user(jail->uid, jail->uid, err));
    TRY(tie_to_parent(*report, err));
    execveat(program, "", jail->arguments, (char *[]){NULL}, AT_EMPTY_PATH);
    return error_errno(err, "cannot execute %s", jail->arguments[0]);
}

int jail_spawn(const struct jail *jail, struct jailed_process *process, struct error *err)
{
    int ends[2];
    bool is_child;

    if (jail->fd_count > JAIL_FDS_MAX)
        return error_set(err, E2BIG, "a jail takes at most %d descriptors", JAIL_FDS_MAX);
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_errno(err, "cannot make the jail");

    AUTO_CLOSE int reports = ends[0];
    AUTO_CLOSE int report = ends[1];
    process->pid = cgroup_fork(jail->cgroup, NAMESPACES | (jail->keeps_network ? 0 : CLONE_NEWNET),
                               &process->pidfd, &is_child, err);
    if (is_child) {
        fd_close(&reports);
        if (process->pid == 0)
            confine_and_execute(jail, &report, err);
        io_write(report, err, sizeof *err);
        _exit(EXIT_FAILURE);
    }

    fd_close(&report);
    if (process->pid < 0 || io_read(reports, err, sizeof *err) == sizeof *err)
        return error_wrap(err, "cannot make the jail");
    return 0;
}
