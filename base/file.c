#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"

void blob_free(struct blob *blob)
{
    free(blob->data);
    *blob = (struct blob){0};
}

int file_read_fd(int fd, size_t max, struct blob *blob, struct error *err)
{
    *blob = (struct blob){0};
    for (size_t capacity = 32 * KIB;; capacity *= 4) {
        capacity = MIN(capacity, max + 1);

        uint8_t *grown = realloc(blob->data, capacity + 1);
        if (!grown)
            return error_errno(err, "cannot read it");
        blob->data = grown;

        ssize_t count = io_read(fd, blob->data + blob->size, capacity - blob->size);
        if (count < 0)
            return error_errno(err, "cannot read it");
        blob->size += (size_t)count;
        blob->data[blob->size] = '\0';
        if (blob->size > max)
            return error_set(err, EFBIG, "it is larger than the limit of %zu bytes", max);
        if (blob->size < capacity)
            return 0;
    }
}

int file_read(int dir, const char *path, size_t max, struct blob *blob, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);

    *blob = (struct blob){0};
    if (fd < 0)
        return error_errno(err, "cannot open %s", path);
    if (file_read_fd(fd, max, blob, err) < 0)
        return error_wrap(err, "%s", path);
    return 0;
}

int file_set(int dir, const char *path, const char *text, struct error *err)
{
    AUTO_CLOSE int fd = openat(dir, path, O_WRONLY | O_CLOEXEC);

    if (fd < 0 || io_write(fd, text, strlen(text)) < 0)
        return error_errno(err, "cannot write \"%s\" to %s", text, path);
    return 0;
}

int file_size(int fd, uint64_t *size, struct error *err)
{
    struct stat info;

    if (fstat(fd, &info) < 0)
        return error_errno(err, "cannot examine it");
    if (!S_ISREG(info.st_mode) && !S_ISBLK(info.st_mode))
        return error_set(err, EINVAL, "it is neither a file nor a block device");

    off_t end = S_ISREG(info.st_mode) ? info.st_size : lseek(fd, 0, SEEK_END);
    if (end < 0)
        return error_errno(err, "cannot measure it");
    *size = (uint64_t)end;
    return 0;
}

uint64_t file_bytes_used(int dir, const char *path)
{
    struct stat info;

    return fstatat(dir, path, &info, 0) == 0 ? (uint64_t)info.st_blocks * S_BLKSIZE : 0;
}

bool file_is_same(int one, int other)
{
    struct stat first, second;

    return fstat(one, &first) == 0 && fstat(other, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

struct fd_path {
    char text[48];
};

static struct fd_path path_of(int fd)
{
    struct fd_path path;

    text_format(path.text, sizeof path.text, "/proc/thread-self/fd/%d", fd);
    return path;
}

int file_reopen(int fd, struct error *err)
{
    int reader = open(path_of(fd).text, O_RDONLY | O_CLOEXEC);

    return reader < 0 ? error_errno(err, "cannot open a file anew") : reader;
}

int file_link(int fd, int dir, const char *name, struct error *err)
{
    if (linkat(AT_FDCWD, path_of(fd).text, dir, name, AT_SYMLINK_FOLLOW) < 0)
        return error_errno(err, "cannot store %s", name);
    return 0;
}

/* If the file system cannot report holes, the whole file counts as data. */
bool file_find_data(int fd, uint64_t size, uint64_t *start, uint64_t *end)
{
    off_t data = lseek(fd, (off_t)*start, SEEK_DATA);

    if (data < 0 && errno == ENXIO)
        return false;

    off_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE);
    *start = data < 0 ? *start : (uint64_t)data;
    *end = hole < 0 ? size : MIN(size, (uint64_t)hole);
    return *start < *end;
}

int file_copy_range(int from, int to, uint64_t start, uint64_t end, struct error *err)
{
    for (off_t at = (off_t)start; (uint64_t)at < end;) {
        size_t left = end - (uint64_t)at;
        ssize_t count = copy_file_range(from, &at, to, &(off_t){at}, left, 0);

        if (count < 0 && errno == EXDEV && lseek(to, at, SEEK_SET) >= 0)
            count = sendfile(to, from, &at, left);
        if (count == 0)
            errno = ENODATA;
        if (count <= 0 && errno != EINTR)
            return error_errno(err, "cannot copy a file");
    }
    return 0;
}

int file_copy(int from, int to, struct error *err)
{
    uint64_t size;

    TRY(file_size(from, &size, err));
    if (ftruncate(to, (off_t)size) < 0)
        return error_errno(err, "cannot copy a file");
    for (uint64_t start = 0, end; file_find_data(from, size, &start, &end); start = end)
        TRY(file_copy_range(from, to, start, end, err));
    return 0;
}

int draft_open(struct draft *draft, int dir, const char *path, struct error *err)
{
    const char *slash = strrchr(path, '/');
    int folder_length = slash ? (int)(slash + 1 - path) : 0;
    char name[PATH_MAX];
    uint64_t nonce;

    if (io_random(&nonce, sizeof nonce) < 0)
        return error_errno(err, "cannot name a temporary file");
    if (!text_copy(draft->path, sizeof draft->path, path) ||
        !text_format(name, sizeof name, "%.*s.dayfly-%016" PRIx64, folder_length, path, nonce))
        return error_set(err, ENAMETOOLONG, "cannot create %.64s...: the path is too long", path);

    draft->dir = dir;
    draft->fd = openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (draft->fd < 0)
        return error_errno(err, "cannot create %s", path);
    text_copy(draft->temporary, sizeof draft->temporary, name);
    return 0;
}

int draft_publish(struct draft *draft, struct error *err)
{
    if (renameat(draft->dir, draft->temporary, draft->dir, draft->path) < 0)
        return error_errno(err, "cannot create %s", draft->path);
    draft->temporary[0] = '\0';
    return 0;
}

void draft_close(struct draft *draft)
{
    if (draft->temporary[0])
        unlinkat(draft->dir, draft->temporary, 0);
    draft->temporary[0] = '\0';
    fd_close(&draft->fd);
}

int file_replace(int dir, const char *path, const void *data, size_t size, struct error *err)
{
    AUTO(draft_close) struct draft draft = DRAFT_INIT;

    TRY(draft_open(&draft, dir, path, err));
    if (io_write(draft.fd, data, size) < 0)
        return error_errno(err, "cannot write %s", path);
    return draft_publish(&draft, err);
}

int file_store(int dir, const char *path, const void *data, size_t size, struct error *err)
{
    AUTO(draft_close) struct draft draft = DRAFT_INIT;

    TRY(draft_open(&draft, dir, path, err));
    if (io_write(draft.fd, data, size) < 0 || fsync(draft.fd) < 0)
        return error_errno(err, "cannot write %s", path);
    TRY(draft_publish(&draft, err));
    return fsync(dir) < 0 ? error_errno(err, "cannot write %s", path) : 0;
}

const char *file_type_name(uint32_t mode)
{
    static const char *const names[IFTODT(S_IFMT) + 1] = {
        [DT_REG] = "file",         [DT_DIR] = "directory", [DT_LNK] = "symlink",
        [DT_FIFO] = "fifo",        [DT_SOCK] = "socket",   [DT_CHR] = "character_device",
        [DT_BLK] = "block_device",
    };

    return names[IFTODT(mode)] ?: "unknown";
}
