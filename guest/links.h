/* Whether a symbolic link leads out of the tree that holds it. */
#pragma once

enum link_reach {
    LINK_INSIDE,
    LINK_DANGLING, /* a later link could lead it on through one that the host had there before */
    LINK_OUTSIDE,
    LINK_UNDECIDED, /* it climbs out of a directory that is not there yet */
};

/* Judges a link to `target` that would be made at `path` below the directory `top`. It may climb
 * with ".." only out of real directories, so no link that comes later can lead it outside. */
enum link_reach link_judge(int top, const char *path, const char *target);

/* Opens the directory that holds `path`, through no link. -1 with errno set. */
int link_open_parent(int top, const char *path);
