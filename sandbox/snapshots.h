/* Snapshots that users have named. */
#pragma once

#include "store/stored.h"

int named_open(struct snapshot *snapshot, struct manifest *manifest, const char *name,
               struct error *err);

/* Opens only its disk, for a cold boot. */
int named_open_disk(struct snapshot *snapshot, struct manifest *manifest, const char *name,
                    struct error *err);
