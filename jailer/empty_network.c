#include "jailer/empty_network.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/file.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include "base/folder.h"
#include "base/spawn.h"

#define PATH EMPTY_NETWORK_FOLDER "/" EMPTY_NETWORK_NAME

static int open_mounted(void)
{
    AUTO_CLOSE int fd = open(PATH, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct statfs info;

    return fd < 0 || fstatfs(fd, &info) < 0 || info.f_type != NSFS_MAGIC ? -1 : fd_take(&fd);
}

/* A child makes the namespace, so that the caller never leaves its own. */
static void make(void)
{
    pid_t pid = fork();

    if (pid == 0)
        _exit(unshare(CLONE_NEWNET) < 0 ||
              mount("/proc/self/ns/net", PATH, NULL, MS_BIND, NULL) < 0);
    if (pid > 0)
        spawn_reap(pid);
}

/* The lock is on the file beneath the mount. Whoever does not get it uses a namespace of its own.
 */
int empty_network_open(void)
{
    int namespace = open_mounted();

    if (namespace >= 0)
        return namespace;

    AUTO_CLOSE int folder = folder_make(AT_FDCWD, EMPTY_NETWORK_FOLDER, 0700, &(struct error){0});
    AUTO_CLOSE int point =
        openat(folder, EMPTY_NETWORK_NAME, O_RDONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (point < 0 || flock(point, LOCK_EX | LOCK_NB) < 0)
        return -1;
    if ((namespace = open_mounted()) >= 0)
        return namespace;
    make();
    return open_mounted();
}
