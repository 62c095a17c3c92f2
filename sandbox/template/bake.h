/* A template's bake: the snapshot that each of its sandboxes is restored from. */
#pragma once

#include "base/socket.h"
#include "sandbox/api.h"
#include "store/snapshot.h"
#include "store/template.h"

/* Opens the state, the memory and the disk layer. Fails with ESTALE if there is no bake for this
 * CPU and this build. */
int bake_open(const struct template *template, struct fd_list *files, struct error *err);

/* A snapshot that only borrows: the template's disk, the files from bake_open, and the facts and
 * the policy of `described`. The template's own facts are added to those. */
struct snapshot bake_lend(const struct template *template, const struct fd_list *files,
                          const struct snapshot *described);

/* Boots the template and replaces its bake. The caller holds the template's lock. */
int bake_make(const struct template *template, const struct progress *progress, struct error *err);
