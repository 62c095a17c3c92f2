/* Cleaning up after a sandbox. Its keeper does that as it ends, and the library does it for a
 * keeper that has died. */
#pragma once

#include "jailer/cgroup.h"

/* Writes the cgroup's paths into the sandbox's folder, so that it is removed with the folder. */
int sweep_note_cgroup(int folder, const struct cgroup *cgroup, struct error *err);

/* Removes a sandbox's cgroup and folder. The caller holds the folder's lock. If something cannot be
 * removed yet, the folder stays for a later sweep. */
void sweep_remove(int run, const char *id, int folder);

#define SWEEP_ALL '\0'
#define SWEEP_FEW 32

/* Removes the folders in `run` whose keepers are gone, after filing their records. Unless `digit`
 * is SWEEP_ALL, it looks only at the first SWEEP_FEW folders and at those whose id starts with that
 * digit, so that many sandboxes hardly slow a create. */
void sweep_folder(int run, char digit);

/* Sweeps HOME_RUN and HOME_DISKS. */
void sweep_home(char digit);
