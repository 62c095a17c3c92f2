/* A store in a folder, which becomes this process's root directory. The process runs as the
 * folder's owner, so the files belong to that user. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"
#include "jailer/confine.h"
#include "transfer/store.h"

static int open_folder(const struct location *location, struct store_use use, struct error *err)
{
    AUTO_CLOSE int folder = use.writes ? folder_make(AT_FDCWD, location->folder, 0700, err)
                                       : folder_open(AT_FDCWD, location->folder);
    struct stat info;

    if (folder < 0)
        return use.writes ? -1 : error_errno(err, "cannot open %s", location->folder);
    if (fstat(folder, &info) < 0 || fchdir(folder) < 0 || chroot(".") < 0)
        return error_errno(err, "cannot enter %s", location->folder);
    return confine_user(info.st_uid, info.st_gid, err);
}

/* An NFS client asks its server when a file is opened, but may answer access() from its cache. */
static int has(struct connection *connection, const char *key, struct error *err)
{
    AUTO_CLOSE int fd = open(key, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    (void)connection;
    if (fd >= 0)
        return 1;
    return errno == ENOENT ? 0 : error_errno(err, "cannot look for %s", key);
}

static int get(struct connection *connection, const char *key, struct buffer *into,
               struct error *err)
{
    AUTO_CLOSE int fd = open(key, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat info;

    (void)connection;
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(err, "cannot open %s", key);
    if (!S_ISREG(info.st_mode) || (size_t)info.st_size > into->capacity)
        return error_set(err, EBADMSG, "it is too large, or is no file");
    into->size = (size_t)info.st_size;
    return io_pread(fd, into->data, into->size, 0) < 0 ? error_errno(err, "cannot read %s", key)
                                                       : 0;
}

static int put(struct connection *connection, const char *key, const void *data, size_t size,
               struct error *err)
{
    AUTO(draft_close) struct draft draft = DRAFT_INIT;
    char parent[PATH_MAX];

    (void)connection;
    text_copy(parent, sizeof parent, key);

    AUTO_CLOSE int folder = folder_make(AT_FDCWD, dirname(parent), 0700, err);
    TRY(folder);
    TRY(draft_open(&draft, AT_FDCWD, key, err));
    if (io_write(draft.fd, data, size) < 0 || fsync(draft.fd) < 0)
        return error_errno(err, "cannot write %s", key);
    TRY(draft_publish(&draft, err));
    return fsync(folder) < 0 ? error_errno(err, "cannot write %s", key) : 0;
}

/* The removal of a manifest or an index is synced, since the chunks that it names may be removed
 * next. A folder of private objects is removed with its last object. The shared folders stay, as
 * another process may be about to write into them. */
static int remove_object(struct connection *connection, const char *key, struct error *err)
{
    char path[PATH_MAX];

    TRY(connection_check_deadline(connection, err));
    if (unlink(key) < 0 && errno != ENOENT)
        return error_errno(err, "cannot remove %s", key);
    text_copy(path, sizeof path, key);

    const char *parent = dirname(path);
    if (strcmp(parent, ".") == 0 || strcmp(parent, ".indexes") == 0) {
        AUTO_CLOSE int folder = folder_open(AT_FDCWD, parent);

        if (folder < 0 || fsync(folder) < 0)
            return error_errno(err, "cannot remove %s", key);
    }
    if (parent[0] != '.')
        rmdir(parent);
    return 0;
}

static int visit_entry(const char *key, object_fn *visit, void *context, struct error *err)
{
    char folder[PATH_MAX];
    struct stat info;

    if (stat(key, &info) < 0 && lstat(key, &info) < 0)
        return errno == ENOENT ? 0 : error_errno(err, "cannot look at %s", key);
    if (!S_ISDIR(info.st_mode))
        return visit(context, &(struct object){key, (uint64_t)info.st_size, info.st_mtime}, err);
    text_format(folder, sizeof folder, "%s/", key);
    return visit(context, &(struct object){folder}, err);
}

static int list(struct connection *connection, const char *prefix, object_fn *visit, void *context,
                struct error *err)
{
    const char *slash = strrchr(prefix, '/');
    int length = slash ? (int)(slash + 1 - prefix) : 0;
    char folder[PATH_MAX], key[PATH_MAX];

    (void)connection;
    text_format(folder, sizeof folder, "./%.*s", length, prefix);

    AUTO(folder_close) DIR *listing = folder_list(AT_FDCWD, folder);
    if (!listing)
        return errno == ENOENT ? 0 : error_errno(err, "cannot list %s", folder);
    for (const char *name; (name = folder_next(listing));) {
        text_format(key, sizeof key, "%.*s%s", length, prefix, name);
        if (text_after(key, prefix))
            TRY(visit_entry(key, visit, context, err));
    }
    return errno ? error_errno(err, "cannot list %s", folder) : 0;
}

static void disconnect(struct connection *connection)
{
    (void)connection;
}

const struct store store_in_folder = {open_folder, has, get, put, remove_object, list, disconnect};
