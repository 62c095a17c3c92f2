#include "jailer/jail.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/folder.h"
#include "jailer/confine.h"
#include "jailer/empty_network.h"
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
 * parent has died already, its pidfd is readable. */
static int tie_to_parent(int parent_pidfd, struct error *err)
{
    struct pollfd parent = {parent_pidfd, POLLIN};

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

static int place_descriptors(const struct jail *jail, int *program, int *parent)
{
    int fds[JAIL_FDS_MAX];

    TRY(move_fd_up(program));
    TRY(move_fd_up(parent));
    for (size_t i = 0; i < jail->fd_count; i++) {
        bool is_proc_self = i > 0 && (int)i == jail->proc_self_fd;

        TRY(fds[i] = is_proc_self ? folder_open(AT_FDCWD, "/proc/self") : jail->fds[i]);
        TRY(move_fd_up(&fds[i]));
    }
    for (size_t i = 0; i < jail->fd_count; i++)
        TRY(dup2(fds[i], (int)i));
    return close_range((unsigned)jail->fd_count, UINT_MAX, CLOSE_RANGE_CLOEXEC);
}

/* The child shares its parent's memory, so it works on a copy of this. */
struct child {
    const struct jail *jail;
    int parent_pidfd, shared_network;
};

static int confine_and_execute(struct child child, struct error *err)
{
    const struct jail *jail = child.jail;
    int program = jail->program;

    if (child.shared_network >= 0 && setns(child.shared_network, CLONE_NEWNET) < 0)
        return error_errno(err, "cannot enter the empty network namespace");
    if (place_descriptors(jail, &program, &child.parent_pidfd) < 0)
        return error_errno(err, "cannot pass descriptors");

    /* The memory limit could not be enforced if the jail inherited an exemption from the OOM
     * killer. */
    if (jail->cgroup->count > 0)
        TRY(oom_set_score(0, jail->oom_score, err));
    TRY(enter_empty_root(err));
    TRY(set_limits(jail, err));
    TRY(confine_user(jail->uid, jail->uid, err));
    TRY(tie_to_parent(child.parent_pidfd, err));
    execveat(program, "", jail->arguments, (char *[]){NULL}, AT_EMPTY_PATH);
    return error_errno(err, "cannot execute %s", jail->arguments[0]);
}

static void run_child(void *child, struct error *err)
{
    confine_and_execute(*(struct child *)child, err);
}

int jail_spawn(const struct jail *jail, struct jailed_process *process, struct error *err)
{
    if (jail->fd_count > JAIL_FDS_MAX)
        return error_set(err, E2BIG, "a jail takes at most %d descriptors", JAIL_FDS_MAX);

    AUTO_CLOSE int self = (int)syscall(SYS_pidfd_open, getpid(), 0);
    if (self < 0)
        return error_errno(err, "cannot make the jail");

    AUTO_CLOSE int shared = jail->network == JAIL_NETWORK_SHARED ? empty_network_open() : -1;
    bool needs_network = jail->network != JAIL_NETWORK_CALLERS && shared < 0;
    int dumpable = prctl(PR_GET_DUMPABLE);
    int result =
        cgroup_vfork(jail->cgroup, NAMESPACES | (needs_network ? CLONE_NEWNET : 0), run_child,
                     &(struct child){jail, self, shared}, &process->pid, &process->pidfd, err);

    /* The child's change of user has cleared this flag in the memory that it shared with us. */
    prctl(PR_SET_DUMPABLE, dumpable);
    return result < 0 ? error_wrap(err, "cannot make the jail") : 0;
}
