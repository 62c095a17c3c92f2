/* The cgroups that the command line asks for. Unlike a sandbox's, they may use any controller, in
 * whichever hierarchy the host has mounted it. */
#pragma once

#include <limits.h>

#include "jailer/program/options.h"

/* Zeroed before its first use. */
struct placement {
    const struct options *options;
    char path[OPTIONS_VALUE_MAX + OPTIONS_ID_MAX + sizeof "/"]; /* within each hierarchy */
    char *mounts[OPTIONS_SETTINGS_MAX];                         /* of the hierarchies to enter */
    size_t mount_count;
    const char *mount_of[OPTIONS_SETTINGS_MAX]; /* for each setting, one of `mounts` */
};

/* Finds the hierarchies in `mount_table`, which has the form of /proc/mounts, and makes nothing.
 * `name` is the parent cgroup unless the options give one. */
int placement_plan(struct placement *placement, const struct options *options, const char *name,
                   const char *mount_table, struct error *err);

/* Makes the cgroups, writes the settings, and moves the calling process in. */
int placement_enter(const struct placement *placement, struct error *err);

void placement_close(struct placement *placement);
