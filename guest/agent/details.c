#include "guest/agent/details.h"

#include <fcntl.h>
#include <string.h>
#include <sys/xattr.h>

#include "base/text.h"
#include "guest/attributes.h"

/* Each of these functions appends strings at `end`, and returns the new end. */

static char *add_target(char *end, int dir, const char *path, const struct stat *info)
{
    ssize_t length = S_ISLNK(info->st_mode) ? readlinkat(dir, path, end, PATH_MAX - 1) : 0;

    return stpcpy(end + MAX(length, 0), "") + 1;
}

/* The path ends in a slash if it is a directory's, and is empty if the link leads nowhere. */
static char *add_resolved(char *end, const char *path, const struct stat *info)
{
    struct stat target;

    if (!S_ISLNK(info->st_mode) || !realpath(path, end) || stat(end, &target) < 0)
        end[0] = '\0';
    else if (S_ISDIR(target.st_mode) && end[1])
        text_append(end, PATH_MAX, "/");
    return end + strlen(end) + 1;
}

/* An attribute that is not text, or that passes the limits, is left out. */
static char *add_attributes(char *end, const char *path)
{
    char names[ATTRIBUTES_SIZE_MAX], value[ATTRIBUTES_SIZE_MAX];
    ssize_t length = llistxattr(path, names, sizeof names);
    const char *limit = end + ATTRIBUTES_SIZE_MAX;
    unsigned count = 0;

    for (const char *name = names; name < names + MAX(length, 0) && count < ATTRIBUTES_MAX;
         name += strlen(name) + 1) {
        const char *own = text_after(name, ATTRIBUTE_PREFIX);
        ssize_t size = own && !strchr(own, '=') ? lgetxattr(path, name, value, sizeof value) : -1;

        if (size >= 0 && end < limit && !memchr(value, '\0', (size_t)size) &&
            text_format(end, (size_t)(limit - end), "%s=%.*s", own, (int)size, value)) {
            end += strlen(end) + 1;
            count++;
        }
    }
    return end;
}

int details_send(struct channel *channel, struct names *names, int dir, const char *path,
                 const struct stat *info, struct error *err)
{
    /* This is on the heap because a recursive listing could have a copy in each of its frames. */
    AUTO_FREE char *strings = malloc(2UL * (LOGIN_NAME_MAX + PATH_MAX) + ATTRIBUTES_SIZE_MAX);
    struct details details = {info->st_uid, info->st_gid};
    char entry[NAME_MAX + 48];

    if (!strings)
        return error_errno(err, "cannot describe %s", path);
    if (!names->owner.name[0] || names->owner.uid != info->st_uid)
        account_find_uid(&names->owner, info->st_uid);
    if (!names->group[0] || names->gid != info->st_gid)
        account_name_group(names->gid = info->st_gid, names->group);
    text_format(entry, sizeof entry, "/proc/thread-self/fd/%d/%s", dir, path);

    const char *whole_path = dir == AT_FDCWD ? path : entry;
    char *end = add_target(stpcpy(strings, names->owner.name) + 1, dir, path, info);
    end = add_resolved(stpcpy(end, names->group) + 1, whole_path, info);
    end = add_attributes(end, whole_path);
    return channel_send(channel, FRAME_DETAILS, &details, sizeof details, strings,
                        (size_t)(end - strings), err);
}
