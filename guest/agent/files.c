#include "guest/agent/files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/folder.h"
#include "guest/agent/account.h"
#include "guest/tree.h"

int files_put(struct channel *channel, const char *path, struct error *err)
{
    return tree_receive(channel, path, NULL, UINT64_MAX, err);
}

/* The host waits for the first FRAME_DONE before it sends data, because it could not send a stream
 * a second time if the request were refused. */
int files_write(struct channel *channel, const char *path, const char *user, uint32_t flags,
                struct error *err)
{
    struct account account;

    if (flags & ~(uint32_t)WRITE_KEEP_MODE)
        return error_set(err, ENOTSUP, "this guest's agent does not know an option of the request");
    TRY(account_find(&account, user, err));
    TRY(channel_send_empty(channel, FRAME_DONE, err));

    struct file_owner owner = {account.uid, account.groups[0]};
    struct attribute_choices choices = {user[0] ? &owner : NULL, flags & WRITE_KEEP_MODE};
    return tree_write(channel, path, &choices, err);
}

int files_stat(struct channel *channel, const char *path, struct error *err)
{
    char name[NAME_MAX + 1];
    struct stat info;

    if (lstat(path, &info) < 0)
        return error_errno(err, "cannot find %s", path);
    tree_name(path, name);
    return entry_send(channel, name, &info, err);
}

int files_list(struct channel *channel, const char *path, struct error *err)
{
    AUTO(folder_close) DIR *listing = folder_list(AT_FDCWD, path);
    struct stat info;

    for (const char *name; listing && (name = folder_next(listing));) {
        if (fstatat(dirfd(listing), name, &info, AT_SYMLINK_NOFOLLOW) == 0)
            TRY(entry_send(channel, name, &info, err));
    }
    return errno ? error_errno(err, "cannot list %s", path) : 0;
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
