#include "keeper/links.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/folder.h"
#include "base/text.h"
#include "keeper/sweep.h"
#include "store/nameless.h"

/* A link is named for the inode, which no other file can have while this one is open. */
struct link_name {
    char text[40];
    bool has_others;
};

static struct link_name name_of(int fd)
{
    struct stat info = {0};
    struct link_name name;

    fstat(fd, &info);
    text_format(name.text, sizeof name.text, "%lx-%lx", info.st_dev, info.st_ino);
    name.has_others = info.st_nlink > 0;
    return name;
}

static struct fd_list all_files(const struct keeper *keeper)
{
    struct fd_list files = keeper->frozen.memory;

    fd_list_extend(&files, &keeper->frozen.disk);
    if (keeper->top >= 0)
        files.fds[files.count++] = keeper->top;
    return files;
}

/* A failure to link a file is ignored, since it only means that the file is copied later. */
int links_refresh(struct keeper *keeper, struct error *err)
{
    if (keeper->links < 0)
        TRY(keeper->links = registry_add(keeper->files[START_DISKS], keeper->start.id.text, err));
    keeper->frozen.stored = true;

    struct fd_list files = all_files(keeper);
    for (size_t i = 0; i < files.count; i++) {
        struct link_name name = name_of(files.fds[i]);

        if (name.has_others)
            file_link(files.fds[i], keeper->links, name.text, err);
    }
    return 0;
}

int links_open(struct keeper *keeper, struct error *err)
{
    return keeper->links < 0 ? links_refresh(keeper, err) : 0;
}

static int link_copy(int links, int fd, const char *name, struct error *err)
{
    AUTO_CLOSE int copy = nameless_make(links, err);

    TRY(copy);
    TRY(file_copy(fd, copy, err));
    return file_link(copy, links, name, err);
}

int links_secure(int links, int *fd, struct error *err)
{
    struct link_name name = name_of(*fd);

    if (!folder_has(links, name.text) && file_link(*fd, links, name.text, err) < 0) {
        if (err->code == ENOENT || err->code == EXDEV || err->code == EMLINK)
            link_copy(links, *fd, name.text, err);
        /* The keeper and its task may both be making this link, so it is enough that it exists. */
        TRY(faccessat(links, name.text, F_OK, 0));
    }
    fd_close(fd);
    *fd = openat(links, name.text, O_RDONLY | O_CLOEXEC);
    return *fd < 0 ? error_errno(err, "cannot open a layer") : 0;
}

int links_secure_stacks(int links, struct snapshot *snapshot, struct error *err)
{
    for (size_t i = 0; i < snapshot->memory.count; i++)
        TRY(links_secure(links, &snapshot->memory.fds[i], err));
    for (size_t i = 0; i < snapshot->disk.count; i++)
        TRY(links_secure(links, &snapshot->disk.fds[i], err));
    return 0;
}

int links_add_top(struct keeper *keeper, int top, struct error *err)
{
    return file_link(top, keeper->links, name_of(top).text, err) < 0 && err->code != EEXIST ? -1
                                                                                            : 0;
}

void links_prune(struct keeper *keeper)
{
    AUTO(folder_close) DIR *listing = keeper->links < 0 ? NULL : folder_list(keeper->links, ".");
    struct fd_list files = all_files(keeper);
    struct link_name used[SOCKET_FDS_MAX];

    for (size_t i = 0; listing && i < files.count; i++)
        used[i] = name_of(files.fds[i]);
    for (const char *name; listing && (name = folder_next(listing));) {
        size_t i = 0;

        while (i < files.count && strcmp(used[i].text, name) != 0)
            i++;
        if (i == files.count)
            unlinkat(keeper->links, name, 0);
    }
}

/* The sweep removes the unlocked folder, and also the draft of any task that was cancelled. */
void links_close(struct keeper *keeper)
{
    if (keeper->links < 0)
        return;
    fd_close(&keeper->links);
    sweep_folder(keeper->files[START_DISKS], SWEEP_ALL);
}
