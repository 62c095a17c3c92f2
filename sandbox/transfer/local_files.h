/* What this host has already of a bundle. */
#pragma once

#include "transfer/bundle.h"

/* Wherever `fds` is -1, opens a file with those contents if a template, a snapshot or a sandbox has
 * one. */
void local_files_find(const struct bundle *bundle, int *fds);

/* Opens the file that stands in the same place in this host's template of that name, and so may
 * have some of the same chunks. -1 if there is none. */
int local_files_open_seed(const struct bundle *bundle, const char *name);
