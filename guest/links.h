/* Decides whether a symbolic link leads out of the tree that contains it. */
#pragma once

enum link_reach {
    LINK_INSIDE,
    LINK_DANGLING, /* a later link could redirect it through one that the host already had there */
    LINK_OUTSIDE,
    LINK_UNDECIDED, /* it uses ".." to leave a directory that does not exist yet */
};

/* Judges a link to `target` that would be created at `path` below the directory `top`. The target
 * may use ".." only to leave real directories, so that no link created later can redirect it
 * outside. */
enum link_reach link_judge(int top, const char *path, const char *target);

/* Opens the directory that contains `path`, without following any link. On failure it returns -1
 * and sets errno. */
int link_open_parent(int top, const char *path);
