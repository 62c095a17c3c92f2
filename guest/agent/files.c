#include "guest/agent/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/io.h"
#include "guest/agent/account.h"
#include "guest/agent/archive.h"
#include "guest/agent/defaults.h"
#include "guest/agent/details.h"
#include "guest/agent/pipeline.h"
#include "guest/tree.h"

#define EXTENT_MAX (FRAME_MAX - PAGE_BYTES)

int files_put(struct channel *channel, const char *path, struct error *err)
{
    return tree_receive(channel, path, NULL, UINT64_MAX, err);
}

/* A copy of a tree that travels as an archive. */
struct archive_copy {
    struct channel *host;
    const char *path, *name;
    const struct attribute_choices *choices;
};

static int unpack(struct channel *tree, void *context, struct error *err)
{
    const struct archive_copy *copy = context;

    return archive_unpack(copy->host, tree, copy->name, err);
}

static int store_tree(struct channel *tree, void *context, struct error *err)
{
    const struct archive_copy *copy = context;

    return tree_write(tree, copy->path, copy->choices, err);
}

static int load_tree(struct channel *tree, void *context, struct error *err)
{
    return tree_send(tree, ((const struct archive_copy *)context)->path, err);
}

static int pack(struct channel *tree, void *context, struct error *err)
{
    return archive_pack(tree, ((const struct archive_copy *)context)->host, err);
}

int files_get_archive(struct channel *channel, const char *path, struct error *err)
{
    return pipeline_run(load_tree, pack, &(struct archive_copy){channel, path}, err);
}

/* The host waits for the first FRAME_DONE before it sends data, because it could not send a stream
 * a second time if the request were refused. */
int files_write(struct channel *channel, const struct write_request *write, struct error *err)
{
    const char *creator = write->user[0] ? write->user : defaults_get()->user;
    struct account account;

    if (write->flags & ~(uint32_t)(WRITE_KEEP_MODE | WRITE_ARCHIVE | WRITE_ATTRIBUTES))
        return error_set(err, ENOTSUP, "this guest's agent does not know an option of the request");
    TRY(account_find(&account, creator, err));
    TRY(channel_send_empty(channel, FRAME_DONE, err));

    struct file_owner owner = {account.uid, account.groups[0]};
    struct attribute_choices choices = {creator[0] ? &owner : NULL, write->flags & WRITE_KEEP_MODE,
                                        !write->user[0], write->attributes};
    if (write->flags & WRITE_ARCHIVE)
        return pipeline_run(unpack, store_tree,
                            &(struct archive_copy){channel, write->path, write->name, &choices},
                            err);
    return tree_write(channel, write->path, &choices, err);
}

/* Describes entries to the host. */
struct describer {
    struct channel *channel;
    bool is_detailed, is_recursive;
    struct names names;
};

static int describe(struct describer *describer, int dir, const char *path, const struct stat *info,
                    struct error *err)
{
    char name[NAME_MAX + 1];

    tree_name(path, name);
    TRY(describer->is_detailed
            ? details_send(describer->channel, &describer->names, dir, path, info, err)
            : 0);
    return entry_send(describer->channel, name, info, err);
}

static int describe_one(struct describer describer, const char *path, struct error *err)
{
    struct stat info;

    if (lstat(path, &info) < 0)
        return error_errno(err, "cannot find %s", path);
    return describe(&describer, AT_FDCWD, path, &info, err);
}

/* In a recursive listing, a directory is followed by its entries and a FRAME_END. */
static int describe_all(struct describer *describer, int dir, const char *path, unsigned depth,
                        struct error *err)
{
    AUTO(folder_close) DIR *listing = folder_list(dir, path);
    struct stat info;

    if (!listing && depth > 0 && errno == ENOENT)
        return 0;
    if (depth > TREE_DEPTH_MAX)
        return error_set(err, ELOOP, "the tree is deeper than %d directories", TREE_DEPTH_MAX);
    for (const char *name; listing && (name = folder_next(listing));) {
        if (fstatat(dirfd(listing), name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        TRY(describe(describer, dirfd(listing), name, &info, err));
        if (describer->is_recursive && S_ISDIR(info.st_mode)) {
            TRY(describe_all(describer, dirfd(listing), name, depth + 1, err));
            TRY(channel_send_empty(describer->channel, FRAME_END, err));
        }
    }
    return errno ? error_errno(err, "cannot list %s", path) : 0;
}

int files_stat(struct channel *channel, const char *path, struct error *err)
{
    return describe_one((struct describer){channel}, path, err);
}

int files_stat_detailed(struct channel *channel, const char *path, struct error *err)
{
    return describe_one((struct describer){channel, true}, path, err);
}

int files_list(struct channel *channel, const char *path, struct error *err)
{
    return describe_all(&(struct describer){channel}, AT_FDCWD, path, 0, err);
}

int files_list_detailed(struct channel *channel, const char *path, struct error *err)
{
    return describe_all(&(struct describer){channel, true}, AT_FDCWD, path, 0, err);
}

int files_list_tree(struct channel *channel, const char *path, struct error *err)
{
    return describe_all(&(struct describer){channel, true, true}, AT_FDCWD, path, 0, err);
}

int files_send_extents(struct channel *channel, int fd, const char *path, struct error *err)
{
    AUTO_FREE uint8_t *piece = malloc(EXTENT_MAX);
    uint64_t size;

    if (!piece || fd < 0)
        return error_errno(err, "cannot read %s", path);
    TRY(file_size(fd, &size, err));
    for (uint64_t at = 0, end; file_find_data(fd, size, &at, &end);) {
        for (size_t count; (count = MIN(end - at, EXTENT_MAX)) > 0; at += count) {
            if (io_pread(fd, piece, count, at) < 0)
                return error_errno(err, "cannot read %s", path);
            TRY(channel_send(channel, FRAME_EXTENT, &at, sizeof at, piece, count, err));
        }
    }
    return 0;
}

int files_get_sparse(struct channel *channel, const char *path, struct error *err)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return files_send_extents(channel, fd, path, err);
}

int files_rename(const char *from, const char *to, struct error *err)
{
    return rename(from, to) < 0 ? error_errno(err, "cannot rename %s to %s", from, to) : 0;
}

int files_remove(struct channel *channel, const char *path, struct error *err)
{
    (void)channel;
    return remove(path) < 0 ? error_errno(err, "cannot remove %s", path) : 0;
}

int files_remove_tree(struct channel *channel, const char *path, struct error *err)
{
    struct stat info;

    (void)channel;
    if (lstat(path, &info) < 0)
        return error_errno(err, "cannot remove %s", path);
    return folder_remove(AT_FDCWD, path, err);
}
