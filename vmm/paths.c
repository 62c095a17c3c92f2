#include "vmm/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <string.h>
#include <sys/stat.h>

#include "base/folder.h"
#include "base/socket.h"
#include "base/tap.h"
#include "base/text.h"

static struct {
    char name[DESCRIPTOR_NAME_MAX + 1];
    int fd;
} named[NAMED_DESCRIPTORS_MAX];
static size_t named_count;

bool path_is_descriptor(const char *path)
{
    return text_after(path, "fd:") != NULL;
}

static int take_named(const char *name)
{
    for (size_t i = 0; i < named_count; i++) {
        if (strcmp(named[i].name, name) == 0) {
            int fd = named[i].fd;

            named[i] = named[--named_count];
            return fd;
        }
    }
    return -1;
}

int path_name_descriptor(const char *name, int fd, struct error *err)
{
    AUTO_CLOSE int owned = fd;
    int replaced = take_named(name);

    fd_close(&replaced);
    if (!text_is_name(name, DESCRIPTOR_NAME_MAX, "_-") || (name[0] >= '0' && name[0] <= '9'))
        return error_set(err, EINVAL,
                         "a descriptor's name has up to %d letters, digits, '_' and '-', "
                         "and does not start with a digit",
                         DESCRIPTOR_NAME_MAX);
    if (named_count == NAMED_DESCRIPTORS_MAX)
        return error_set(err, EMFILE, "%d descriptors are waiting already", NAMED_DESCRIPTORS_MAX);
    text_copy(named[named_count].name, sizeof named[0].name, name);
    named[named_count++].fd = fd_take(&owned);
    return 0;
}

/* All of the VMM's own descriptors are close-on-exec, and an inherited one never is. Taking a
 * descriptor sets that flag. So a path can never name one of the VMM's own descriptors, or one that
 * has already been used. */
static int take_inherited(int fd)
{
    return fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0 && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0
               ? fd
               : -1;
}

static int take_descriptor(const char *path, struct error *err)
{
    const char *name = text_after(path, "fd:");
    uint64_t number;
    int fd =
        text_to_number(name, INT_MAX, &number) ? take_inherited((int)number) : take_named(name);

    if (fd < 0)
        return error_set(err, EBADF, "no such descriptor was passed, or it has been used");
    return fd;
}

int path_open(const char *path, int flags, struct error *err)
{
    if (!path_is_descriptor(path)) {
        /* O_NONBLOCK stops open from blocking on a FIFO. It is then cleared, because it would make
         * io_uring fail with EAGAIN. */
        AUTO_CLOSE int fd = open(path, flags | O_CLOEXEC | O_NONBLOCK, 0600);

        if (fd < 0 || fcntl(fd, F_SETFL, 0) < 0)
            return error_errno(err, "cannot open it");
        return fd_take(&fd);
    }

    AUTO_CLOSE int fd = take_descriptor(path, err);
    TRY(fd);

    int mode = fcntl(fd, F_GETFL) & (O_ACCMODE | O_APPEND);
    if (mode != O_RDWR && mode != (flags & O_ACCMODE))
        return error_set(err, EBADF, "the descriptor is not open for %s",
                         (flags & O_ACCMODE) == O_RDONLY ? "reading" : "writing in place");
    lseek(fd, 0, SEEK_SET); /* this fails harmlessly on a pipe */
    return fd_take(&fd);
}

int path_listen(const char *path, struct error *err)
{
    if (!path_is_descriptor(path))
        return socket_listen(AT_FDCWD, path, SOCK_STREAM, err);

    int fd = take_descriptor(path, err);
    return fd < 0 ? error_wrap(err, "cannot listen on %s", path) : fd;
}

int path_create(const char *path, struct draft *draft, struct error *err)
{
    struct stat info;

    if (!path_is_descriptor(path)) {
        if (stat(path, &info) == 0 && !S_ISREG(info.st_mode))
            return error_set(err, EINVAL, "cannot replace %s: it is not a file", path);
        return draft_open(draft, AT_FDCWD, path, err);
    }

    text_copy(draft->path, sizeof draft->path, path);
    draft->fd = path_open(path, O_WRONLY, err);
    if (draft->fd < 0)
        return error_wrap(err, "cannot write %s", path);
    if (fstat(draft->fd, &info) < 0 || !S_ISREG(info.st_mode) || info.st_size != 0)
        return error_set(err, EINVAL, "cannot write %s: it is not an empty file", path);
    return 0;
}

/* Fills `info` for the draft's directory, and returns its name in that directory. For a file that
 * is written in place, it fills `info` for the file and returns "". Returns NULL on failure. */
static const char *locate(const struct draft *draft, struct stat *info)
{
    const char *slash = strrchr(draft->path, '/');
    char folder[PATH_MAX];

    if (!draft->temporary[0])
        return fstat(draft->fd, info) < 0 ? NULL : "";
    text_copy(folder, sizeof folder, draft->path);
    if (stat(dirname(folder), info) < 0)
        return NULL;
    return slash ? slash + 1 : draft->path;
}

bool path_is_same(const struct draft *first, const struct draft *second)
{
    struct stat places[2];
    const char *names[] = {locate(first, &places[0]), locate(second, &places[1])};

    return names[0] && names[1] && strcmp(names[0], names[1]) == 0 &&
           places[0].st_dev == places[1].st_dev && places[0].st_ino == places[1].st_ino;
}

int path_finish(struct draft *draft, struct error *err)
{
    char folder[PATH_MAX];

    if (!draft->temporary[0])
        return 0;
    TRY(draft_publish(draft, err));
    text_copy(folder, sizeof folder, draft->path);

    AUTO_CLOSE int dir = folder_open(AT_FDCWD, dirname(folder));
    if (dir < 0 || fsync(dir) < 0)
        return error_errno(err, "cannot store the name %s", draft->path);
    return 0;
}

int path_open_output(const char *path, struct error *err)
{
    AUTO_CLOSE int fd = path_is_descriptor(path) ? take_descriptor(path, err)
                                                 : path_open(path, O_RDWR | O_CREAT, err);

    if (fd < 0)
        return error_wrap(err, "%s", path);
    if (fcntl(fd, F_SETFL, O_APPEND | O_NONBLOCK) < 0)
        return error_errno(err, "cannot write to %s", path);
    return fd_take(&fd);
}

int path_connect(const char *path, struct error *err)
{
    if (!path_is_descriptor(path))
        return socket_connect(AT_FDCWD, path, SOCK_STREAM, err);

    int fd = take_descriptor(path, err);
    return fd < 0 ? error_wrap(err, "cannot connect to %s", path) : fd;
}

int path_open_tap(const char *name, struct error *err)
{
    AUTO_CLOSE int tap =
        path_is_descriptor(name) ? path_open(name, O_RDWR, err) : tap_open(name, err);

    if (tap < 0 || (!socket_is_seqpacket(tap) && tap_prepare(tap, err) < 0))
        return error_wrap(err, "%s", name);
    return fd_take(&tap);
}
