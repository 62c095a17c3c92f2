/* Directories. `dir` is a directory descriptor or AT_FDCWD. */
#pragma once

#include <dirent.h>
#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

#define FOLDER_DEPTH_MAX 1024

/* Returns a descriptor, or -1 with errno set. */
int folder_open(int dir, const char *path);

/* Opens the folder, after making it and its parents if need be. */
int folder_make(int dir, const char *path, mode_t mode, struct error *err);

/* NULL with errno set on failure. */
DIR *folder_list(int dir, const char *path);
/* Skips "." and "..". At the end it is NULL, and errno is 0 unless reading failed. */
const char *folder_next(DIR *listing);
void folder_close(DIR **listing);

/* Removes a file, or a folder and all in it, following no link. Nothing there is no failure. */
int folder_remove(int dir, const char *path, struct error *err);

/* Gives `from` the name `to` in one step. If `to` exists, the two change places. Returns -1 with
 * errno set on failure. */
int folder_swap(int from_dir, const char *from, int to_dir, const char *to);

/* True if the folder has an entry of that name. */
bool folder_has(int folder, const char *name);
