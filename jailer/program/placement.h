/* Places the jail in the cgroups that the command line asks for. Unlike a sandbox's cgroup, these
 * may use any controller, in whichever hierarchy the host has mounted it. */
#pragma once

#include <limits.h>

#include "jailer/program/options.h"

/* Zero this struct before you pass it to placement_plan. */
struct placement {
    const struct options *options;
    char path[OPTIONS_VALUE_MAX + OPTIONS_ID_MAX + sizeof "/"]; /* relative to each hierarchy */
    /* the mount points of the hierarchies to enter */
    char *mounts[OPTIONS_SETTINGS_MAX];
    size_t mount_count;
    const char *mount_of[OPTIONS_SETTINGS_MAX]; /* for each setting, one of `mounts` */
};

/* Finds the hierarchies in the file `mount_table`, which has the format of /proc/mounts. It creates
 * nothing. `name` is the parent cgroup, unless the options specify one. */
int placement_plan(struct placement *placement, const struct options *options, const char *name,
                   const char *mount_table, struct error *err);

/* Makes the cgroups, writes the settings, and moves the calling process in. */
int placement_enter(const struct placement *placement, struct error *err);

void placement_close(struct placement *placement);
