#include "guest/agent/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/log.h"
#include "guest/agent/hosts.h"
#include "guest/agent/interfaces.h"
#include "guest/agent/modules.h"
#include "guest/protocol.h"

#define ROOT_DISK "/dev/vda"
#define NEW_ROOT "/new-root"
#define RUN_DEPTH_MAX 16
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

/* A watcher of a large node_modules needs more than the kernel allows a small machine. */
static const char *const sysctls[][2] = {
    {"/proc/sys/fs/inotify/max_user_watches", "1048576"},
    {"/proc/sys/fs/inotify/max_user_instances", "1024"},
};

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

static void copy_folder(int from, int to, unsigned depth_left);

static void copy_entry(int from, int to, const char *name, mode_t mode, unsigned depth_left)
{
    char target[PATH_MAX] = "";

    if (S_ISLNK(mode)) {
        if (readlinkat(from, name, target, sizeof target - 1) > 0 &&
            symlinkat(target, to, name) < 0)
            log_warning("cannot copy the link %s into /run", name);
    } else if (S_ISDIR(mode)) {
        AUTO_CLOSE int source = folder_open(from, name);
        AUTO_CLOSE int copy = folder_make(to, name, 0700, &(struct error){0});

        copy_folder(source, copy, depth_left - 1);
    } else if (S_ISREG(mode)) {
        AUTO_CLOSE int source = openat(from, name, O_RDONLY | O_CLOEXEC);
        AUTO_CLOSE int copy = openat(to, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

        if (sendfile(copy, source, NULL, GIB) < 0)
            log_warning("cannot copy the file %s into /run", name);
    }
}

/* Copies what an image has in /run, which the tmpfs there hides. The guest boots even if some of it
 * cannot be copied. */
static void copy_folder(int from, int to, unsigned depth_left)
{
    AUTO(folder_close) DIR *listing = depth_left > 0 ? folder_list(from, ".") : NULL;
    struct stat info;

    for (const char *name; listing && (name = folder_next(listing));) {
        if (fstatat(from, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        copy_entry(from, to, name, info.st_mode, depth_left);
        if (fchownat(to, name, info.st_uid, info.st_gid, AT_SYMLINK_NOFOLLOW) < 0 ||
            (!S_ISLNK(info.st_mode) && fchmodat(to, name, info.st_mode & ALLPERMS, 0) < 0))
            log_warning("cannot give %s in /run its owner and its mode", name);
    }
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
    mkdir("/var", 0755);
    mkdir("/var/log", 0755);
    mkdir(WORKSPACE, 0755);
    return chdir(WORKSPACE) < 0 ? error_errno(err, "cannot enter %s", WORKSPACE) : 0;
}

int boot_system(struct error *err)
{
    static const struct rlimit open_files = {65536, 1048576};

    umask(022);
    setrlimit(RLIMIT_NOFILE, &open_files);
    TRY(modules_load_early(err));
    TRY(mount_all(early_mounts, ARRAY_LEN(early_mounts), err));
    TRY(enter_root(err));

    AUTO_CLOSE int run_on_disk = folder_open(AT_FDCWD, "/run");
    TRY(mount_all(mounts, ARRAY_LEN(mounts), err));

    AUTO_CLOSE int run = folder_open(AT_FDCWD, "/run");
    copy_folder(run_on_disk, run, RUN_DEPTH_MAX);
    TRY(create_standard_paths(err));
    TRY(modules_enable_loading(err));
    for (size_t i = 0; i < ARRAY_LEN(sysctls); i++)
        TRY(file_set(AT_FDCWD, sysctls[i][0], sysctls[i][1], err));
    hosts_init();
    return interfaces_configure(err);
}
