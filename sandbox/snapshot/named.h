/* Snapshots that users have named. */
#pragma once

#include "sandbox/snapshot/snapshot.h"

int named_open(struct snapshot *snapshot, const char *name, struct error *err);
