/* Decides where the top entry of a received tree is stored. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "guest/attributes.h"

/* The longest chain of symbolic links that is followed. The kernel has the same limit for a
 * path. */
#define LINK_CHAIN_MAX 40

struct destination {
    int dir;
    char name[NAME_MAX + 1]; /* the entry's name in `dir` */
    char path[PATH_MAX];     /* for messages */
};

void destination_close(struct destination *destination);

/* Sets the destination to `path`, or to `name` inside `path` if that is a directory or ends in a
 * slash. Missing parent directories are created, and belong to `owner` unless that is NULL. */
int destination_open(struct destination *destination, const char *path, const char *name,
                     const struct file_owner *owner, struct error *err);

/* If the destination is a symbolic link, this changes it to the final target of the chain, which
 * need not exist. */
int destination_follow(struct destination *destination, const struct file_owner *owner,
                       struct error *err);
