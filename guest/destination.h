/* Where the top entry of a received tree goes. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "guest/attributes.h"

/* As many as the kernel follows in one path. */
#define LINK_CHAIN_MAX 40

struct destination {
    int dir;
    char name[NAME_MAX + 1]; /* in `dir` */
    char path[PATH_MAX];     /* for messages */
};

void destination_close(struct destination *destination);

/* Chooses `path`, or `name` inside it if that is a directory or ends in a slash. Missing parents
 * are made, and belong to `owner` unless that is NULL. */
int destination_open(struct destination *destination, const char *path, const char *name,
                     const struct file_owner *owner, struct error *err);

/* If the destination is a symbolic link, moves it to the end of the chain, which need not exist. */
int destination_follow(struct destination *destination, const struct file_owner *owner,
                       struct error *err);
