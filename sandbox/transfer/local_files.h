/* Finds the files of a bundle that this host already has. */
#pragma once

#include "transfer/bundle.h"

/* For each entry of `fds` that is -1, opens a local file with the same contents as the bundle's
 * file, if a template, a snapshot or a sandbox has one. */
void local_files_find(const struct bundle *bundle, int *fds);

/* Opens the seed for the bundle's file `name`: the corresponding file of this host's copy of the
 * bundle's template, which may have some of the same chunks. Returns -1 if there is none. */
int local_files_open_seed(const struct bundle *bundle, const char *name);
