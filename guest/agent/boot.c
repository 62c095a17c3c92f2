#include "guest/agent/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/folder.h"
#include "guest/agent/hosts.h"
#include "guest/agent/interfaces.h"

#define ROOT_DISK "/dev/vda"
#define NEW_ROOT "/new-root"
#define SAFE (MS_NOSUID | MS_NODEV)

struct mount_point {
    const char *source, *target, *type;
    unsigned long flags;
    const char *options;
};

static const struct mount_point early_mounts[] = {
    {"dev", "/dev", "devtmpfs", MS_NOSUID},
    /* Without noatime, reading a file would write to the sandbox's layer. With discard, a deleted
     * file gives its space back to the host. */
    {ROOT_DISK, NEW_ROOT, "ext4", MS_NOATIME, "discard"},
};

static const struct mount_point mounts[] = {
    {"dev", "/dev", "devtmpfs", MS_NOSUID},
    {"proc", "/proc", "proc", SAFE | MS_NOEXEC},
    {"sys", "/sys", "sysfs", SAFE | MS_NOEXEC},
    {"cgroup", CGROUP_ROOT, "cgroup2", SAFE | MS_NOEXEC},
    {"pts", "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666"},
    {"shm", "/dev/shm", "tmpfs", SAFE, "mode=1777"},
    {"run", "/run", "tmpfs", SAFE, "mode=755"},
};

static const char *const links[][2] = {
    {"/proc/self/fd", "/dev/fd"},
    {"/proc/self/fd/0", "/dev/stdin"},
    {"/proc/self/fd/1", "/dev/stdout"},
    {"/proc/self/fd/2", "/dev/stderr"},
};

static int load_module(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || (syscall(SYS_finit_module, fd, "", 0) < 0 && errno != EEXIST))
        return error_errno(err, "cannot load %s", path);
    return 0;
}

/* The modules' file names sort in dependency order. */
static int load_modules(struct error *err)
{
    AUTO(globfree) glob_t found = {0};

    glob("/modules/*.ko", 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        TRY(load_module(found.gl_pathv[i], err));
    return folder_remove(AT_FDCWD, "/modules", err);
}

static int mount_all(const struct mount_point *points, size_t count, struct error *err)
{
    for (const struct mount_point *point = points; point < points + count; point++) {
        mkdir(point->target, 0755);
        if (mount(point->source, point->target, point->type, point->flags, point->options) < 0)
            return error_errno(err, "cannot mount %s on %s", point->source, point->target);
    }
    return 0;
}

static int enter_root(struct error *err)
{
    if (chdir(NEW_ROOT) < 0 || mount(".", "/", NULL, MS_MOVE, NULL) < 0 || chroot(".") < 0)
        return error_errno(err, "cannot enter the root disk");
    return 0;
}

/* Creates the standard links and directories that an image may lack, and enters the workspace. */
static int create_standard_paths(struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(links); i++) {
        if (symlink(links[i][0], links[i][1]) < 0 && errno != EEXIST)
            return error_errno(err, "cannot make %s", links[i][1]);
    }
    if (mkdir("/tmp", 0) == 0)
        chmod("/tmp", S_ISVTX | ACCESSPERMS);
    mkdir("/run/lock", 0755);
    mkdir(WORKSPACE, 0755);
    return chdir(WORKSPACE) < 0 ? error_errno(err, "cannot enter %s", WORKSPACE) : 0;
}

int boot_system(struct error *err)
{
    static const struct rlimit open_files = {65536, 1048576};

    umask(022);
    setrlimit(RLIMIT_NOFILE, &open_files);
    TRY(load_modules(err));
    TRY(mount_all(early_mounts, ARRAY_LEN(early_mounts), err));
    TRY(enter_root(err));
    TRY(mount_all(mounts, ARRAY_LEN(mounts), err));
    TRY(create_standard_paths(err));
    hosts_init();
    return interfaces_configure(err);
}
