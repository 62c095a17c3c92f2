#include "jailer/program/root.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/major.h>
#include <linux/mount.h>
#include <sched.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/log.h"
#include "base/text.h"

#define LEFT_OVER_HINT "an id serves one run: remove the jail's folder, or choose another id"
/* Marks a device whose minor number the kernel chooses, and lists in /proc/misc. */
#define MINOR_DYNAMIC (-1)

enum folder {
    TOP,
    DEV,
    DEV_NET,
    RUN,
};

/* The directories in the root. Each must come after its parent. */
static const struct {
    enum folder parent;
    const char *name;
} folders[] = {
    [TOP] = {TOP, "."},
    [DEV] = {TOP, "dev"},
    [DEV_NET] = {DEV, "net"},
    [RUN] = {TOP, "run"},
};

static const struct node {
    enum folder folder;
    const char *name;
    int major, minor;
    bool optional;
} nodes[] = {
    {DEV_NET, "tun", MISC_MAJOR, 200},
    {DEV, "kvm", MISC_MAJOR, 232},
    {DEV, "urandom", MEM_MAJOR, 9, true},
    {DEV, "userfaultfd", MISC_MAJOR, MINOR_DYNAMIC},
};

int root_plan(struct root *root, const char *exec_file, struct error *err)
{
    AUTO_FREE char *path = realpath(exec_file, NULL);
    struct stat info;

    if (!path || stat(path, &info) < 0)
        return error_errno(err, "cannot find the program %.300s", exec_file);
    if (!S_ISREG(info.st_mode))
        return error_set(err, EINVAL, "the program %.300s is not a regular file", path);
    if ((root->source = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC)) < 0)
        return error_errno(err, "cannot open the program %.300s", path);
    text_copy(root->name, sizeof root->name, basename(path));
    if (!text_format(root->pid_file, sizeof root->pid_file, "%s.pid", root->name))
        return error_set(err, ENAMETOOLONG, "the program's name is too long for a PID file");
    return 0;
}

static int make_folder(int parent, const char *name, struct error *err)
{
    if (mkdirat(parent, name, 0755) < 0 && errno != EEXIST)
        return error_errno(err, "cannot make the directory %s", name);

    int dir = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (dir < 0 && errno == ENOTDIR)
        return error_set(err, ENOTDIR, "%s is a link or a file, and must be a directory", name);
    return dir < 0 ? error_errno(err, "cannot open the directory %s", name) : dir;
}

static int make_path(struct root *root, const struct options *options, struct error *err)
{
    const char *const names[] = {root->name, options->id, "root"};

    if ((root->dir = folder_open(AT_FDCWD, options->base)) < 0)
        return error_errno(err, "cannot open the base directory");
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        AUTO_CLOSE int parent = root->dir;

        TRY(root->dir = make_folder(parent, names[i], err));
    }
    return 0;
}

/* Call this before changing anything, because a jail with the same id may be running. */
static int check_unused(const struct root *root, struct error *err)
{
    struct stat info;

    if (fstatat(root->dir, root->pid_file, &info, AT_SYMLINK_NOFOLLOW) == 0)
        return error_set(err, EEXIST, "%s is there already", root->pid_file);
    if (fstatat(root->dir, root->name, &info, AT_SYMLINK_NOFOLLOW) == 0 &&
        (!S_ISREG(info.st_mode) || info.st_nlink > 1))
        return error_set(err, EEXIST, "%s is there already, as a link or a special file",
                         root->name);
    return 0;
}

static int create_file(const struct root *root, const char *name, mode_t mode, struct error *err)
{
    int fd = openat(root->dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);

    return fd < 0 ? error_errno(err, "cannot create %s", name) : fd;
}

static int change_owner(int fd, const char *name, const struct options *options, struct error *err)
{
    if (fchownat(fd, "", options->uid, options->gid, AT_EMPTY_PATH) < 0)
        return error_errno(err, "cannot change the owner of %s", name);
    return 0;
}

/* The program is copied rather than linked, so that no two jails share a page of memory. */
static int copy_program(const struct root *root, const struct options *options, struct error *err)
{
    struct stat info;

    if (fstat(root->source, &info) < 0 ||
        (unlinkat(root->dir, root->name, 0) < 0 && errno != ENOENT))
        return error_errno(err, "cannot replace %s", root->name);

    AUTO_CLOSE int copy = create_file(root, root->name, info.st_mode & ACCESSPERMS, err);
    TRY(copy);
    TRY(file_copy(root->source, copy, err));
    return change_owner(copy, root->name, options, err);
}

/* Returns the minor number of a misc device, or -1 if there is no such device. Each line of
 * /proc/misc is a number, padded with spaces, and a name. */
static int find_misc_minor(const char *name)
{
    AUTO(blob_free) struct blob text = {0};
    struct error ignored;

    if (file_read(AT_FDCWD, "/proc/misc", MIB, &text, &ignored) < 0)
        return -1;
    for (char *line, *rest = (char *)text.data; (line = strsep(&rest, "\n"));) {
        long minor = strtol(line, &line, 10);

        if (line[0] == ' ' && strcmp(line + 1, name) == 0)
            return (int)minor;
    }
    return -1;
}

static int make_node(int dir, const struct node *node, const struct options *options,
                     struct error *err)
{
    int minor = node->minor == MINOR_DYNAMIC ? find_misc_minor(node->name) : node->minor;
    dev_t device = makedev(node->major, minor);
    struct stat info;

    if (minor < 0)
        return 0;
    if (mknodat(dir, node->name, S_IFCHR | 0600, device) < 0)
        return error_errno(err, "cannot make the device %s", node->name);

    /* mknodat returns no descriptor, and the directory's owner could have replaced the node by now.
     * So open it and check it before changing its owner. */
    AUTO_CLOSE int fd = openat(dir, node->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0 || !S_ISCHR(info.st_mode) || info.st_rdev != device ||
        info.st_nlink != 1)
        return error_set(err, ESTALE, "the device %s was replaced as it was made", node->name);
    return change_owner(fd, node->name, options, err);
}

static int populate_folder(int dir, enum folder folder, const struct options *options,
                           struct error *err)
{
    for (const struct node *node = nodes; node < nodes + ARRAY_LEN(nodes); node++) {
        if (node->folder != folder || make_node(dir, node, options, err) == 0)
            continue;
        if (!node->optional)
            return -1;
        log_warning("%s; going on without it", err->message);
    }
    for (enum folder child = folder + 1; child < ARRAY_LEN(folders); child++) {
        if (folders[child].parent != folder)
            continue;

        AUTO_CLOSE int inner = make_folder(dir, folders[child].name, err);
        TRY(inner);
        TRY(populate_folder(inner, child, options, err));
    }
    if (fchmod(dir, 0700) < 0)
        return error_errno(err, "cannot change the mode of %s", folders[folder].name);
    return change_owner(dir, folders[folder].name, options, err);
}

int root_create(struct root *root, const struct options *options, struct error *err)
{
    if (make_path(root, options, err) == 0 && check_unused(root, err) == 0 &&
        copy_program(root, options, err) == 0 && populate_folder(root->dir, TOP, options, err) == 0)
        return 0;
    if (err->code == EEXIST)
        error_record_hint(err, LEFT_OVER_HINT);
    return error_wrap(err, "cannot make the jail %.150s/%.64s/%s/root", options->base, root->name,
                      options->id);
}

/* unshare moves the working directory into the new namespace, whereas a descriptor would stay on
 * the old namespace's mounts. Using the working directory means that the root is never looked up by
 * its path again. */
int root_enter(const struct root *root, struct error *err)
{
    if (fchdir(root->dir) < 0 || unshare(CLONE_NEWNS) < 0)
        return error_errno(err, "cannot make a mount namespace");
    TRY(confine_mounts(MS_SLAVE, err));

    AUTO_CLOSE int tree = (int)syscall(SYS_open_tree, AT_FDCWD, ".",
                                       OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE);
    if (tree < 0 || syscall(SYS_move_mount, tree, "", AT_FDCWD, ".", MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        fchdir(tree) < 0)
        return error_errno(err, "cannot mount the jail's root");
    return confine_root(err);
}

int root_write_pid(const struct root *root, pid_t pid, struct error *err)
{
    AUTO_CLOSE int fd = create_file(root, root->pid_file, 0644, err);
    char text[16];

    TRY(fd);
    text_format(text, sizeof text, "%d", pid);
    if (io_write(fd, text, strlen(text)) < 0)
        return error_errno(err, "cannot write %s", root->pid_file);
    return 0;
}

void root_close(struct root *root)
{
    fd_close(&root->dir);
    fd_close(&root->source);
}
