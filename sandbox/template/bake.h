/* Baking a template: booting it once, and saving the snapshot that its sandboxes start from. */
#pragma once

#include "sandbox/api.h"
#include "store/bake.h"
#include "store/snapshot.h"

/* Returns a snapshot that borrows the template's disk, the `files` from bake_open, and the labels,
 * the policy and the resolver of `settings`. */
struct snapshot bake_as_snapshot(const struct template *template, const struct fd_list *files,
                                 const struct snapshot *settings);

/* Boots the template and replaces its bake. The caller holds the template's lock. */
int bake_make(const struct template *template, const struct progress *progress, struct error *err);
