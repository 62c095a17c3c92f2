#include "base/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/text.h"

int folder_open(int dir, const char *path)
{
    return openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

int folder_make(int dir, const char *path, mode_t mode, struct error *err)
{
    int fd = folder_open(dir, path);
    char prefix[PATH_MAX];

    if (fd < 0 && errno == ENOENT && path[0] && text_copy(prefix, sizeof prefix, path)) {
        for (char *end = prefix; *end;) {
            end = strchrnul(end + 1, '/');

            char after = *end;
            *end = '\0';
            if (mkdirat(dir, prefix, mode) < 0 && errno != EEXIST)
                return error_errno(err, "cannot make the directory %s", prefix);
            *end = after;
        }
        fd = folder_open(dir, path);
    }
    return fd < 0 ? error_errno(err, "cannot open the directory %s", path) : fd;
}

static DIR *list_with(int dir, const char *path, int flags)
{
    int fd = openat(dir, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC | flags);
    DIR *listing = fd < 0 ? NULL : fdopendir(fd);

    if (!listing)
        fd_close(&fd);
    return listing;
}

DIR *folder_list(int dir, const char *path)
{
    return list_with(dir, path, 0);
}

const char *folder_next(DIR *listing)
{
    const struct dirent *entry;

    do {
        errno = 0;
        entry = readdir(listing);
    } while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
    return entry ? entry->d_name : NULL;
}

void folder_close(DIR **listing)
{
    int saved = errno;

    if (*listing)
        closedir(*listing);
    *listing = NULL;
    errno = saved;
}

static int remove_at(int dir, const char *path, unsigned depth)
{
    if (unlinkat(dir, path, 0) == 0 || errno == ENOENT)
        return 0;
    if (errno != EISDIR)
        return -1;
    if (depth == FOLDER_DEPTH_MAX) {
        errno = ELOOP;
        return -1;
    }

    AUTO(folder_close) DIR *listing = list_with(dir, path, O_NOFOLLOW);
    for (const char *name; listing && (name = folder_next(listing));)
        TRY(remove_at(dirfd(listing), name, depth + 1));
    return unlinkat(dir, path, AT_REMOVEDIR) < 0 && errno != ENOENT ? -1 : 0;
}

int folder_remove(int dir, const char *path, struct error *err)
{
    return remove_at(dir, path, 0) < 0 ? error_errno(err, "cannot remove %s", path) : 0;
}

int folder_swap(int from_dir, const char *from, int to_dir, const char *to)
{
    if (renameat2(from_dir, from, to_dir, to, RENAME_EXCHANGE) == 0)
        return 0;
    return errno == ENOENT ? renameat(from_dir, from, to_dir, to) : -1;
}

bool folder_has(int folder, const char *name)
{
    return faccessat(folder, name, F_OK, 0) == 0;
}
