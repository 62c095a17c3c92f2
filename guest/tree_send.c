#include "guest/tree.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/io.h"
#include "base/text.h"

struct sender {
    struct channel *channel;
    unsigned depth;
    char path[PATH_MAX]; /* the current entry's path, for messages */
    char data[FRAME_MAX];
};

static int send_open(struct sender *sender, int fd, const char *name, struct error *err);

int entry_send(struct channel *channel, const char *name, const struct stat *info,
               struct error *err)
{
    struct entry entry = {.size = (uint64_t)info->st_size, .mode = info->st_mode};

    if (__builtin_mul_overflow(info->st_mtim.tv_sec, NS_PER_SECOND, &entry.modified_ns) ||
        __builtin_add_overflow(entry.modified_ns, info->st_mtim.tv_nsec, &entry.modified_ns))
        entry.modified_ns = 0;
    return channel_send(channel, FRAME_ENTRY, &entry, sizeof entry, name, strlen(name), err);
}

void tree_name(const char *path, char name[NAME_MAX + 1])
{
    size_t end = strlen(path);

    while (end > 0 && path[end - 1] == '/')
        end--;

    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    text_format(name, NAME_MAX + 1, "%.*s", (int)(end - start), path + start);
    if (!name[0] || strcmp(name, "..") == 0)
        text_copy(name, NAME_MAX + 1, ".");
}

static int cannot_read(const struct sender *sender, struct error *err)
{
    return error_errno(err, "cannot read %s", sender->path);
}

static int send_contents(struct sender *sender, int fd, struct error *err)
{
    for (ssize_t count = FRAME_MAX; count == FRAME_MAX;) {
        count = io_read(fd, sender->data, FRAME_MAX);
        if (count < 0)
            return cannot_read(sender, err);
        if (count > 0)
            TRY(channel_send(sender->channel, FRAME_DATA, sender->data, (size_t)count, NULL, 0,
                             err));
    }
    return 0;
}

static int send_link(struct sender *sender, int dir, const char *name, const struct stat *info,
                     struct error *err)
{
    ssize_t length = readlinkat(dir, name, sender->data, PATH_MAX);

    if (length < 0)
        return cannot_read(sender, err);
    TRY(entry_send(sender->channel, name, info, err));
    TRY(channel_send(sender->channel, FRAME_DATA, sender->data, (size_t)length, NULL, 0, err));
    return channel_send_empty(sender->channel, FRAME_END, err);
}

static int send_child(struct sender *sender, int dir, const char *name, struct error *err)
{
    struct stat info;

    if (fstatat(dir, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT ? 0 : cannot_read(sender, err);
    if (S_ISLNK(info.st_mode))
        return send_link(sender, dir, name, &info, err);
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return 0;

    AUTO_CLOSE int fd = openat(dir, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd < 0 ? cannot_read(sender, err) : send_open(sender, fd, name, err);
}

static int send_children(struct sender *sender, int fd, struct error *err)
{
    AUTO(folder_close) DIR *listing = folder_list(fd, ".");
    size_t length = strlen(sender->path);

    if (!listing)
        return cannot_read(sender, err);
    if (++sender->depth > TREE_DEPTH_MAX)
        return error_set(err, ELOOP, "the tree is deeper than %d directories", TREE_DEPTH_MAX);
    for (const char *name; (name = folder_next(listing));) {
        text_append(sender->path, sizeof sender->path, "/%s", name);
        TRY(send_child(sender, fd, name, err));
        sender->path[length] = '\0';
    }
    sender->depth--;
    return errno ? cannot_read(sender, err) : 0;
}

static int send_open(struct sender *sender, int fd, const char *name, struct error *err)
{
    struct stat info;

    if (fstat(fd, &info) < 0)
        return cannot_read(sender, err);
    if (!S_ISREG(info.st_mode) && !S_ISDIR(info.st_mode))
        return error_set(err, EINVAL, "%s is neither a file nor a directory", sender->path);
    TRY(entry_send(sender->channel, name, &info, err));
    TRY(S_ISDIR(info.st_mode) ? send_children(sender, fd, err) : send_contents(sender, fd, err));
    return channel_send_empty(sender->channel, FRAME_END, err);
}

int tree_send(struct channel *channel, const char *path, struct error *err)
{
    AUTO_FREE struct sender *sender = malloc(sizeof *sender);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    char name[NAME_MAX + 1];

    if (!sender || fd < 0)
        return error_errno(err, "cannot read %s", path);
    sender->channel = channel;
    sender->depth = 0;
    text_copy(sender->path, sizeof sender->path, path);
    tree_name(path, name);
    return send_open(sender, fd, name, err);
}
