/* Operations on whole files. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

struct blob {
    uint8_t *data; /* followed by a NUL that `size` does not count */
    size_t size;
};

void blob_free(struct blob *blob);

/* Each of these reads a file to its end, and fails with EFBIG if it has more than `max` bytes. */
int file_read_fd(int fd, size_t max, struct blob *blob, struct error *err);
int file_read(int dir, const char *path, size_t max, struct blob *blob, struct error *err);

/* Writes to a file that exists, such as one of the kernel's settings. */
int file_set(int dir, const char *path, const char *text, struct error *err);

/* Finds the size of a regular file or a block device. */
int file_size(int fd, uint64_t *size, struct error *err);

/* Returns the disk space that a file takes, or 0 if it is missing. */
uint64_t file_bytes_used(int dir, const char *path);

/* Returns the type in an st_mode as a word, such as "file" or "block_device". */
const char *file_type_name(uint32_t mode);

bool file_is_same(int one, int other);

/* Opens the same file again for reading, even if it has no name. Returns the new descriptor. */
int file_reopen(int fd, struct error *err);

/* Gives an open file a name. Fails with ENOENT if the file once had a name and has lost its last
 * one. */
int file_link(int fd, int dir, const char *name, struct error *err);

/* Finds the first range of data at or after `*start`, and stores it as [*start, *end). Returns
 * false if the rest of the file is a hole. */
bool file_find_data(int fd, uint64_t size, uint64_t *start, uint64_t *end);

/* Copies [start, end) to the same offsets in `to`. It uses a reflink if the file system can. */
int file_copy_range(int from, int to, uint64_t start, uint64_t end, struct error *err);

/* Copies all of a file into an empty one, and keeps its holes. */
int file_copy(int from, int to, struct error *err);

/* A temporary file that atomically replaces `path` when it is complete. A process that has the old
 * file open or mapped keeps the old contents. */
struct draft {
    int fd;
    int dir; /* borrowed */
    char path[PATH_MAX];
    char temporary[PATH_MAX]; /* empty when there is nothing to clean up */
};

#define DRAFT_INIT \
    {              \
        .fd = -1   \
    }

int draft_open(struct draft *draft, int dir, const char *path, struct error *err);
/* Renames the draft into place. If the file must survive a crash of the host, fsync `fd` first. */
int draft_publish(struct draft *draft, struct error *err);
/* Removes the draft unless it was published. */
void draft_close(struct draft *draft);

/* Replaces `path` through a draft, and syncs the file and `dir`, so that it outlasts a crash. */
int file_store(int dir, const char *path, const void *data, size_t size, struct error *err);

/* Replaces `path` through a draft, without syncing it. */
int file_replace(int dir, const char *path, const void *data, size_t size, struct error *err);
