#include "guest/agent/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <string.h>

#include "base/clock.h"
#include "base/folder.h"
#include "base/text.h"
#include "guest/agent/defaults.h"
#include "guest/agent/disk.h"
#include "guest/agent/hosts.h"

struct survey {
    struct channel *channel;
    struct error *err;
    ino_t *written; /* the inodes that some process can write to, in order */
    size_t written_count;
    char path[PATH_MAX], target[PATH_MAX];
    size_t used;
    uint8_t batch[FRAME_MAX];
};

struct file_facts survey_describe(const struct stat *info)
{
    bool is_device = S_ISCHR(info->st_mode) || S_ISBLK(info->st_mode);

    return (struct file_facts){S_ISDIR(info->st_mode) ? 0
                               : is_device            ? info->st_rdev
                                                      : (uint64_t)info->st_size,
                               info->st_ino,
                               info->st_ctim.tv_sec * NS_PER_SECOND + info->st_ctim.tv_nsec,
                               info->st_mode,
                               info->st_uid,
                               info->st_gid};
}

static int by_number(const void *one, const void *other)
{
    ino_t ones = *(const ino_t *)one, others = *(const ino_t *)other;

    return (ones > others) - (ones < others);
}

/* A write through a mapping, or one that is under way, need not change a file's ctime. A link in
 * /proc has the mode with which its file was opened. An inode of another file system may have the
 * same number, which only costs a digest. */
static int find_written(struct survey *survey)
{
    AUTO(globfree) glob_t links = {0};

    glob("/proc/[0-9]*/{fd,map_files}/*", GLOB_BRACE | GLOB_NOSORT, NULL, &links);
    if (!(survey->written = calloc(links.gl_pathc + 1, sizeof(ino_t))))
        return error_set(survey->err, ENOMEM, "out of memory");
    for (size_t i = 0; i < links.gl_pathc; i++) {
        struct statx file;
        struct stat link;

        if (lstat(links.gl_pathv[i], &link) == 0 && link.st_mode & S_IWUSR &&
            statx(AT_FDCWD, links.gl_pathv[i], AT_STATX_DONT_SYNC, STATX_INO, &file) == 0)
            survey->written[survey->written_count++] = file.stx_ino;
    }
    qsort(survey->written, survey->written_count, sizeof(ino_t), by_number);
    return 0;
}

static bool needs_digest(const struct survey *survey, const struct stat *info)
{
    return bsearch(&info->st_ino, survey->written, survey->written_count, sizeof(ino_t),
                   by_number) ||
           strcmp(survey->path, HOSTS) == 0;
}

static int flush(struct survey *survey)
{
    size_t size = survey->used;

    survey->used = 0;
    return size ? channel_send(survey->channel, FRAME_FILES, survey->batch, size, NULL, 0,
                               survey->err)
                : 0;
}

static int add(struct survey *survey, const struct stat *info)
{
    struct file_facts facts = survey_describe(info);
    size_t path_size = strlen(survey->path) + 1, target_size = strlen(survey->target) + 1;

    /* The defaults belong to one sandbox, and must not be merged into another. */
    if (strcmp(survey->path, STORED_FOLDER) == 0 || strcmp(survey->path, STORED_DEFAULTS) == 0)
        return 0;
    if (S_ISREG(info->st_mode) && needs_digest(survey, info))
        facts.flags = FILE_NEEDS_DIGEST;
    if (survey->used + sizeof facts + path_size + target_size > sizeof survey->batch)
        TRY(flush(survey));

    uint8_t *at = mempcpy(survey->batch + survey->used, &facts, sizeof facts);
    at = mempcpy(mempcpy(at, survey->path, path_size), survey->target, target_size);
    survey->used = (size_t)(at - survey->batch);
    return 0;
}

static int is_child(const struct dirent *entry)
{
    return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_name(const struct dirent **one, const struct dirent **other)
{
    return strcmp((*one)->d_name, (*other)->d_name);
}

/* Other processes go on changing the tree, so a file that has gone is no failure. */
static int fail_unless_gone(struct survey *survey)
{
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP
               ? 0
               : error_errno(survey->err, "cannot read %s", survey->path);
}

static int visit(struct survey *survey, int parent, const char *name, unsigned depth);

/* NOLINTNEXTLINE(misc-no-recursion): the depth is bounded. */
static int visit_children(struct survey *survey, int parent, const char *name, unsigned depth)
{
    AUTO_CLOSE int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    size_t length = survey->path[1] ? strlen(survey->path) : 0;
    struct dirent **entries;
    int count = folder < 0 ? -1 : scandirat(folder, ".", &entries, is_child, by_name), result = 0;

    if (count < 0)
        return fail_unless_gone(survey);
    for (int i = 0; i < count; free(entries[i++])) {
        const char *child = entries[i]->d_name;

        if (result < 0)
            continue;
        if (depth == TREE_DEPTH_MAX || length + strlen(child) + 1 >= PATH_MAX) {
            result = error_set(survey->err, ENAMETOOLONG, "%.300s is too deep", survey->path);
            continue;
        }
        stpcpy(stpcpy(survey->path + length, "/"), child);
        result = visit(survey, folder, child, depth + 1);
    }
    free(entries);
    return result;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int visit(struct survey *survey, int parent, const char *name, unsigned depth)
{
    struct stat info;
    ssize_t length = 0;

    if (fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW) < 0 ||
        (S_ISLNK(info.st_mode) &&
         (length = readlinkat(parent, name, survey->target, PATH_MAX - 1)) < 0))
        return fail_unless_gone(survey);
    survey->target[length] = '\0';
    TRY(add(survey, &info));
    return S_ISDIR(info.st_mode) ? visit_children(survey, parent, name, depth) : 0;
}

int survey_send(struct channel *channel, const char *path, struct error *err)
{
    AUTO_FREE struct survey *survey = calloc(1, sizeof *survey);
    AUTO_CLOSE int disk = disk_open(err);
    const char *name;

    TRY(disk);
    if (!survey)
        return error_set(err, ENOMEM, "out of memory");
    survey->channel = channel;
    survey->err = err;
    text_copy(survey->path, sizeof survey->path, path);

    AUTO_CLOSE int parent = disk_open_parent(disk, path, &name);
    if (parent < 0)
        return fail_unless_gone(survey);
    TRY(find_written(survey));

    int result = visit(survey, parent, name, 0);
    free(survey->written);
    return result < 0 ? -1 : flush(survey);
}
