/* Snapshots that users have named. */
#pragma once

#include "store/stored.h"

/* Checks the name, and opens the folder of all named snapshots. */
int named_open_store(const char *name, struct error *err);

/* Reads the snapshot's manifest. Unless `snapshot` is NULL, it also opens the files that `part`
 * selects. */
int named_open(struct snapshot *snapshot, struct manifest *manifest, const char *name,
               enum stored_part part, struct error *err);

/* Names the snapshot in an error about it, and returns -1. */
int named_explain(const char *name, struct error *err);
