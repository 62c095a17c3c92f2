/* The folder that becomes the jail's root. It may be left over from a hostile program, or still be
 * within the reach of one. So no link in it is followed, and no file in it is written but a new
 * one. */
#pragma once

#include <limits.h>

#include "jailer/program/options.h"

struct root {
    int dir;
    int source;              /* the program, outside */
    char name[NAME_MAX + 1]; /* its file name */
    char pid_file[NAME_MAX + 1];
};

#define ROOT_INIT               \
    {                           \
        .dir = -1, .source = -1 \
    }

/* Opens the program, which names the root. Makes nothing. */
int root_plan(struct root *root, const char *exec_file, struct error *err);

/* Makes BASE/NAME/ID/root, with a copy of the program, folders and device nodes in it. */
int root_create(struct root *root, const struct options *options, struct error *err);

/* Moves the calling process into a mount namespace that has only the root and the mounts beneath
 * it. Mounts that the host makes there later arrive, if the root is on a shared mount. */
int root_enter(const struct root *root, struct error *err);

int root_write_pid(const struct root *root, pid_t pid, struct error *err);

void root_close(struct root *root);
