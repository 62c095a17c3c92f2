/* What this host has already of a parcel. */
#pragma once

#include "transfer/bundle.h"

/* Wherever `fds` is -1, opens a file with those contents if a template, a snapshot or a sandbox has
 * one. */
void holdings_find(const struct parcel *parcel, int *fds);

/* Opens the file that stands in the same place in this host's template of that name, and so may
 * have some of the same chunks. -1 if there is none. */
int holdings_open_kin(const struct parcel *parcel, const char *name);
