/* Learns a bake's working set, from a sandbox that wakes and runs a first command. */
#pragma once

#include "sandbox/api.h"
#include "store/snapshot.h"
#include "store/template.h"

/* Writes the bake's state into the empty file `state`, with the working set if that can be
 * measured. It cannot if the store is in memory, where the page cache does not show what was
 * read. */
int rehearsal_run(const struct snapshot *bake, const struct template *template, int state,
                  const struct progress *progress, struct error *err);
