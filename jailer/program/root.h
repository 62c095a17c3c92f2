/* The directory that becomes the jail's root. A hostile program may have left it behind, or may
 * still have access to it. So this code follows no link in it, and writes only to files that it has
 * just created. */
#pragma once

#include <limits.h>

#include "jailer/program/options.h"

struct root {
    int dir;
    int source;              /* the original program, outside the jail */
    char name[NAME_MAX + 1]; /* the program's file name */
    char pid_file[NAME_MAX + 1];
};

#define ROOT_INIT               \
    {                           \
        .dir = -1, .source = -1 \
    }

/* Opens the program, whose file name is part of the root's path. It creates nothing. */
int root_plan(struct root *root, const char *exec_file, struct error *err);

/* Creates BASE/NAME/ID/root, with a copy of the program, directories and device nodes in it. */
int root_create(struct root *root, const struct options *options, struct error *err);

/* Moves the calling process into a mount namespace that has only the root and the mounts beneath
 * it. If the root is on a shared mount, mounts that the host makes there later propagate into the
 * jail. */
int root_enter(const struct root *root, struct error *err);

int root_write_pid(const struct root *root, pid_t pid, struct error *err);

void root_close(struct root *root);
