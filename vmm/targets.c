#include "vmm/targets.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "vmm/paths.h"

static bool exists(const char *path, struct stat *info)
{
    return !path_is_descriptor(path) && stat(path, info) == 0 && S_ISREG(info->st_mode);
}

/* Returns true if the file should be written in place: it is a link, or it is an empty file that
 * the caller put there to be filled. */
static bool has_other_names(const char *path)
{
    struct stat info;

    return exists(path, &info) && (info.st_size == 0 || info.st_nlink > 1 ||
                                   (lstat(path, &info) == 0 && S_ISLNK(info.st_mode)));
}

/* Opens an existing file to write it in place. A write lease proves that no other process has the
 * file open or mapped, and blocks any that try to open it. */
static bool take_over(const char *path, bool may_be_mapped, struct draft *file)
{
    struct error ignored;
    struct stat info;

    if (!exists(path, &info))
        return false;

    AUTO_CLOSE int fd = path_open(path, O_RDWR, &ignored);
    if (fd < 0 || (may_be_mapped && info.st_size > 0 && fcntl(fd, F_SETLEASE, F_WRLCK) < 0))
        return false;
    draft_close(file);
    file->fd = fd_take(&fd);
    return true;
}

/* Creates a draft with the old file's mode, so that the same users can read it. */
static bool draft_for(const char *path, struct draft *file, struct error *err)
{
    struct stat old;

    if (path_create(path, file, err) < 0) {
        draft_close(file);
        return false;
    }
    if (exists(path, &old))
        fchmod(file->fd, old.st_mode & ACCESSPERMS);
    return true;
}

int targets_open(struct targets *targets, const char *state_path, const char *memory_path,
                 uint64_t diff_size, struct error *err)
{
    struct error about_memory;
    struct stat old;
    bool has_memory = exists(memory_path, &old);
    bool has_base = has_memory && diff_size > 0 && (uint64_t)old.st_size == diff_size;
    bool drafted = draft_for(state_path, &targets->state, err);

    drafted &= draft_for(memory_path, &targets->memory, &about_memory);
    if (has_base || !drafted || has_other_names(state_path) || has_other_names(memory_path)) {
        bool in_place = !has_memory || take_over(memory_path, true, &targets->memory);

        targets->merges = has_base && in_place;
        targets->replaces_base = has_base && !in_place;
        if (in_place)
            take_over(state_path, false, &targets->state);
    }
    if (targets->state.fd >= 0 && targets->memory.fd < 0)
        *err = about_memory;
    if (targets->state.fd < 0 || targets->memory.fd < 0)
        return -1;
    if (path_is_same(&targets->state, &targets->memory))
        return error_set(err, EINVAL, "the state and the memory need a file each");
    if (ftruncate(targets->state.fd, 0) < 0 ||
        (!targets->merges && ftruncate(targets->memory.fd, 0) < 0))
        return error_errno(err, "cannot empty its files");
    return 0;
}

int targets_publish(struct targets *targets, struct error *err)
{
    if (fsync(targets->memory.fd) < 0 || fsync(targets->state.fd) < 0)
        return error_errno(err, "cannot store it");
    TRY(path_finish(&targets->memory, err));
    return path_finish(&targets->state, err);
}

void targets_close(struct targets *targets)
{
    draft_close(&targets->state);
    draft_close(&targets->memory);
}
