/* Whole files. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

struct blob {
    uint8_t *data; /* followed by a NUL that `size` does not count */
    size_t size;
};

void blob_free(struct blob *blob);

/* Reads `fd` to its end. Fails with EFBIG past `max` bytes. */
int file_read_fd(int fd, size_t max, struct blob *blob, struct error *err);
int file_read(int dir, const char *path, size_t max, struct blob *blob, struct error *err);

/* Writes to a file that exists, such as one of the kernel's settings. */
int file_set(int dir, const char *path, const char *text, struct error *err);

/* The size of a regular file or a block device. */
int file_size(int fd, uint64_t *size, struct error *err);

bool file_is_same(int one, int other);

/* Opens the same file anew, for reading, even if it has no name. */
int file_reopen(int fd, struct error *err);

/* Gives an open file a name. ENOENT if it had one once, and has none now. */
int file_link(int fd, int dir, const char *name, struct error *err);

/* Finds the first data from `*start` on, as [*start, *end). False if only a hole is left. */
bool file_find_data(int fd, uint64_t size, uint64_t *start, uint64_t *end);

/* Copies [start, end) to the same offsets in `to`: by reflink, where the file system has it. */
int file_copy_range(int from, int to, uint64_t start, uint64_t end, struct error *err);

/* Copies all of a file into an empty one, and keeps its holes. */
int file_copy(int from, int to, struct error *err);

/* A file that appears whole or not at all. Whoever has the old one open or mapped keeps it. */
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
/* Renames the draft into place. To survive a crash of the host, fsync `fd` first. */
int draft_publish(struct draft *draft, struct error *err);
/* Removes the draft unless it was published. */
void draft_close(struct draft *draft);

/* Replaces `path` through a draft, and syncs the file and `dir`, so that it outlasts a crash. */
int file_store(int dir, const char *path, const void *data, size_t size, struct error *err);

/* Replaces `path` through a draft, without syncing it. */
int file_replace(int dir, const char *path, const void *data, size_t size, struct error *err);
