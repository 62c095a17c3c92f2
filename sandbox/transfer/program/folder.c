/* A store in a folder, which becomes this process's root. Its files belong to the folder's owner.
 */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "sandbox/transfer/program/store.h"

static int open_folder(const struct location *location, bool writes, struct error *err)
{
    AUTO_CLOSE int folder = writes ? folder_make(AT_FDCWD, location->folder, 0700, err)
                                   : folder_open(AT_FDCWD, location->folder);
    struct stat info;

    if (folder < 0)
        return writes ? -1 : error_errno(err, "cannot open %s", location->folder);
    if (fstat(folder, &info) < 0 || fchdir(folder) < 0 || chroot(".") < 0)
        return error_errno(err, "cannot enter %s", location->folder);
    return confine_user(info.st_uid, info.st_gid, err);
}

static int has(struct line *line, const char *key, struct error *err)
{
    (void)line;
    if (access(key, F_OK) == 0)
        return 1;
    return errno == ENOENT ? 0 : error_errno(err, "cannot look for %s", key);
}

static int get(struct line *line, const char *key, struct buffer *into, struct error *err)
{
    AUTO_CLOSE int fd = open(key, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat info;

    (void)line;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, "cannot open %s", key);
    if (!S_ISREG(info.st_mode) || (size_t)info.st_size > into->capacity)
        return error_set(err, EBADMSG, "it is too large, or is no file");
    into->size = (size_t)info.st_size;
    return io_pread(fd, into->data, into->size, 0) < 0 ? error_errno(err, "cannot read %s", key)
                                                       : 0;
}

static int put(struct line *line, const char *key, const void *data, size_t size, struct error *err)
{
    AUTO(draft_close) struct draft draft = DRAFT_INIT;
    char parent[PATH_MAX];

    (void)line;
    text_copy(parent, sizeof parent, key);

    AUTO_CLOSE int folder = folder_make(AT_FDCWD, dirname(parent), 0700, err);
    TRY(folder);
    TRY(draft_open(&draft, AT_FDCWD, key, err));
    if (io_write(draft.fd, data, size) < 0 || fsync(draft.fd) < 0)
        return error_errno(err, "cannot write %s", key);
    TRY(draft_publish(&draft, err));
    return fsync(folder) < 0 ? error_errno(err, "cannot write %s", key) : 0;
}

/* A folder goes with its last object. */
static int remove_object(struct line *line, const char *key, struct error *err)
{
    char parent[PATH_MAX];

    (void)line;
    if (unlink(key) < 0 && errno != ENOENT)
        return error_errno(err, "cannot remove %s", key);
    text_copy(parent, sizeof parent, key);
    rmdir(dirname(parent));
    return 0;
}

const struct store store_in_folder = {open_folder, has, get, put, remove_object};
