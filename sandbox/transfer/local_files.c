#include "sandbox/transfer/local_files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "store/template.h"

static int open_if_same(int folder, const char *name, const struct contents *wanted)
{
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    struct contents found;

    return contents_recall(fd, &found) && strcmp(found.index, wanted->index) == 0 ? fd_take(&fd)
                                                                                  : -1;
}

static void search_folder(int parent, const char *path, const struct bundle *bundle, int *fds)
{
    AUTO(folder_close) DIR *listing = folder_list(parent, path);
    struct stat info;

    for (const char *name; listing && (name = folder_next(listing));) {
        if (fstatat(dirfd(listing), name, &info, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (S_ISDIR(info.st_mode) && strcmp(name, TEMPLATE_BAKE) == 0)
            search_folder(dirfd(listing), name, bundle, fds);
        for (size_t i = 0; S_ISREG(info.st_mode) && i < bundle->count; i++) {
            if (fds[i] < 0 && bundle->files[i].size == (uint64_t)info.st_size)
                fds[i] = open_if_same(dirfd(listing), name, &bundle->files[i].contents);
        }
    }
}

void local_files_find(const struct bundle *bundle, int *fds)
{
    /* A draft may be moved out of HOME_DISKS during the search, so that is searched before the
     * draft's possible destinations. */
    static const enum home_folder stores[] = {HOME_TEMPLATES, HOME_DISKS, HOME_SNAPSHOTS,
                                              HOME_HIBERNATED};

    for (size_t i = 0; i < ARRAY_LEN(stores); i++) {
        AUTO_CLOSE int store = home_find(stores[i]);
        AUTO(folder_close) DIR *listing = folder_list(store, ".");

        for (const char *name; listing && (name = folder_next(listing));)
            search_folder(store, name, bundle, fds);
    }
}

int local_files_open_seed(const struct bundle *bundle, const char *name)
{
    static const char *const origins[][2] = {{"disk.0", TEMPLATE_ROOT_DISK},
                                             {"disk.1", TEMPLATE_BAKE "/disk"},
                                             {"memory.0", TEMPLATE_BAKE "/memory"}};
    AUTO_CLOSE int store = home_find(HOME_TEMPLATES);
    AUTO_CLOSE int template = folder_open(store, bundle->template_name);

    for (size_t i = 0; i < ARRAY_LEN(origins); i++)
        name = strcmp(name, origins[i][0]) == 0 ? origins[i][1] : name;
    return openat(template, name, O_RDONLY | O_CLOEXEC);
}
