#include "guest/attributes.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "base/error.h"
#include "base/text.h"

#define ACCESS_LIST "system.posix_acl_access"

/* Returns the group for a new entry in `dir`. In a set-group-id directory, that is the directory's
 * group. */
static gid_t group_in(int dir, const struct file_owner *owner)
{
    struct stat info;

    return fstat(dir, &info) == 0 && info.st_mode & S_ISGID ? info.st_gid : owner->gid;
}

int attributes_give(int dir, const char *name, const struct file_owner *owner)
{
    return owner ? fchownat(dir, name, owner->uid, group_in(dir, owner), AT_SYMLINK_NOFOLLOW) : 0;
}

/* Returns true if errno means that the file system cannot store an attribute, as on NFS with root
 * squashing. The file is then written without that attribute. */
static bool cannot_be_kept(void)
{
    return errno == EPERM || errno == EACCES || errno == ENOTSUP || errno == EINVAL;
}

/* These attributes are valid only for the old contents, so they are not copied. The kernel also
 * drops or recomputes them when a file is written. */
static bool is_bound_to_contents(const char *name)
{
    return strcmp(name, "security.capability") == 0 || strcmp(name, "security.ima") == 0 ||
           strcmp(name, "security.evm") == 0;
}

static bool is_removed(const char *name, const char *const *changes)
{
    const char *own = text_after(name, ATTRIBUTE_PREFIX);

    for (; own && changes && *changes; changes++) {
        if (!strchr(*changes, '=') && text_after(own, *changes))
            return true;
    }
    return false;
}

static int set_extended(int fd, const char *const *changes)
{
    for (; changes && *changes; changes++) {
        const char *equals = strchr(*changes, '=');
        char name[XATTR_NAME_MAX + 2]; /* the kernel refuses one that had to be truncated */

        if (!equals)
            continue;
        text_format(name, sizeof name, ATTRIBUTE_PREFIX "%.*s", (int)(equals - *changes), *changes);
        TRY(fsetxattr(fd, name, equals + 1, strlen(equals + 1), 0));
    }
    return 0;
}

static int copy_extended(int from, int to, const char *const *changes)
{
    AUTO_FREE char *names = malloc(XATTR_LIST_MAX + XATTR_SIZE_MAX);

    if (!names)
        return -1;

    char *value = names + XATTR_LIST_MAX;
    ssize_t length = flistxattr(from, names, XATTR_LIST_MAX);
    if (length < 0)
        return cannot_be_kept() ? 0 : -1;
    /* Remove the ACL inherited from the directory, which the old file may not have. */
    fremovexattr(to, ACCESS_LIST);
    for (const char *name = names; name < names + length; name += strlen(name) + 1) {
        ssize_t size = is_bound_to_contents(name) || is_removed(name, changes)
                           ? -1
                           : fgetxattr(from, name, value, XATTR_SIZE_MAX);

        if (size >= 0 && fsetxattr(to, name, value, (size_t)size, 0) < 0 && !cannot_be_kept())
            return -1;
    }
    return 0;
}

/* This sets the owner before the mode, because a change of owner clears the set-id bits. */
int attributes_settle(int draft, int dir, const char *name, mode_t mode,
                      const struct attribute_choices *choices)
{
    const struct file_owner *owner = choices->owner;
    struct stat old;
    bool replaces = fstatat(dir, name, &old, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(old.st_mode);
    bool has_old_owner = false;

    if (owner && (!replaces || (!choices->keeps_owner && owner->uid != old.st_uid))) {
        TRY(fchown(draft, owner->uid, group_in(dir, owner)));
    } else if (replaces) {
        has_old_owner = fchown(draft, old.st_uid, old.st_gid) == 0;
        if (!has_old_owner && !cannot_be_kept())
            return -1;
    }

    AUTO_CLOSE int file =
        replaces ? openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC) : -1;
    TRY(file < 0 ? 0 : copy_extended(file, draft, choices->extended));
    TRY(set_extended(draft, choices->extended));
    if (!replaces || !choices->keeps_mode)
        return fchmod(draft, mode & ACCESSPERMS);
    return fchmod(draft, old.st_mode & (has_old_owner ? ALLPERMS : ACCESSPERMS));
}
