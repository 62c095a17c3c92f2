#include "guest/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/text.h"

#define FOLDER_MODE 0755

void destination_close(struct destination *destination)
{
    fd_close(&destination->dir);
}

/* Works like folder_make, but each directory that it creates belongs to `owner`. */
static int make_folders(int dir, const char *path, const struct file_owner *owner,
                        struct error *err)
{
    char copy[PATH_MAX], *rest = copy;

    if (!owner)
        return folder_make(dir, path, FOLDER_MODE, err);
    text_copy(copy, sizeof copy, path);

    AUTO_CLOSE int parent = folder_open(dir, path[0] == '/' ? "/" : ".");
    for (const char *name; parent >= 0 && (name = strsep(&rest, "/"));) {
        if (!name[0])
            continue;
        if (mkdirat(parent, name, FOLDER_MODE) == 0 ? attributes_give(parent, name, owner) < 0
                                                    : errno != EEXIST)
            return error_errno(err, "cannot make the directory %s", path);

        AUTO_CLOSE int above = fd_take(&parent);
        parent = folder_open(above, name);
    }
    return parent < 0 ? error_errno(err, "cannot open the directory %s", path) : fd_take(&parent);
}

/* Sets the destination to `path`, which is relative to `dir` and has no trailing slash. */
static int move_to(struct destination *destination, int dir, const char *path,
                   const struct file_owner *owner, struct error *err)
{
    const char *slash = strrchr(path, '/');
    char parent[PATH_MAX];

    if (!text_copy(destination->name, sizeof destination->name, slash ? slash + 1 : path))
        return error_set(err, ENAMETOOLONG, "cannot write %s: its name is too long", path);
    text_copy(parent, sizeof parent, path);
    return destination->dir = make_folders(dir, dirname(parent), owner, err);
}

int destination_open(struct destination *destination, const char *path, const char *name,
                     const struct file_owner *owner, struct error *err)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;

    if (!path[0] || !text_copy(destination->path, sizeof destination->path, path))
        return error_set(err, EINVAL, "the destination is empty or too long");
    if (exists && !S_ISDIR(info.st_mode) && !S_ISREG(info.st_mode))
        return error_set(err, EEXIST, "cannot replace %s: it is not a file", path);
    if (!(exists && S_ISDIR(info.st_mode)) && path[strlen(path) - 1] != '/')
        return move_to(destination, AT_FDCWD, path, owner, err);

    text_copy(destination->name, sizeof destination->name, name);
    text_append(destination->path, sizeof destination->path, "/%s", name);
    return destination->dir = make_folders(AT_FDCWD, path, owner, err);
}

int destination_follow(struct destination *destination, const struct file_owner *owner,
                       struct error *err)
{
    char target[PATH_MAX];

    for (unsigned followed = 0;; followed++) {
        ssize_t length = readlinkat(destination->dir, destination->name, target, sizeof target - 1);

        if (length <= 0)
            return 0;
        target[length] = '\0';
        if (followed == LINK_CHAIN_MAX)
            return error_set(err, ELOOP,
                             "cannot write %s: its symbolic links form a loop, or are more than %d",
                             destination->path, LINK_CHAIN_MAX);
        if (target[length - 1] == '/')
            return error_set(err, EEXIST, "cannot replace %s: it is not a file", destination->path);

        AUTO_CLOSE int dir = fd_take(&destination->dir);
        TRY(move_to(destination, dir, target, owner, err));
    }
}
