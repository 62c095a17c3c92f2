/* The host's cache of huge layers (see snapshot/huge_layer.h), with one for each template's bake.
 *
 * A layer is named for the file of its memory image. Forks and stored snapshots share that file
 * with their bake, so they find the layer too. A sandbox works without it, only more slowly. */
#pragma once

#include "store/snapshot.h"

/* Returns a descriptor of the huge layer for the snapshot's memory image, or -1 if there is none.
 */
int huge_cache_find(const struct snapshot *snapshot);

/* Makes the huge layer of a bake, in place of the earlier one of its size. It does nothing if
 * another process is doing so. The layer's memory is charged to the caller's cgroup for as long as
 * it exists. */
int huge_cache_add(const struct snapshot *bake, struct error *err);

/* These remove a template's huge layers, or that of one size. Sandboxes keep those they use. */
void huge_cache_remove(const char *template_name);
void huge_cache_remove_size(const char *template_name, const char *size_name);
