/* Operations on directories. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define FOLDER_DEPTH_MAX 1024

/* Opens a directory. Returns a descriptor, or -1 with errno set. */
int folder_open(int dir, const char *path);

/* Opens a directory, and first creates it and its parents if they are missing. */
int folder_make(int dir, const char *path, mode_t mode, struct error *err);

/* Opens a directory for folder_next. Returns NULL with errno set on failure. */
DIR *folder_list(int dir, const char *path);
/* Returns the next name, skipping "." and "..". At the end it returns NULL, and errno is 0 unless
 * reading failed. */
const char *folder_next(DIR *listing);
void folder_close(DIR **listing);

/* Removes a file, or a directory and everything in it, without following symbolic links. It
 * succeeds if `path` does not exist. */
int folder_remove(int dir, const char *path, struct error *err);

/* Renames `from` to `to` atomically. If `to` exists, the two are exchanged. Returns -1 with errno
 * set on failure. */
int folder_swap(int from_dir, const char *from, int to_dir, const char *to);

/* True if the directory has an entry with that name. */
bool folder_has(int folder, const char *name);
