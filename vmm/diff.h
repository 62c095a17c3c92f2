/* The memory file of a diff snapshot: as long as an image, with data wherever a page may have
 * changed, zeros included, and holes elsewhere. */
#pragma once

#include "base/file.h"
#include "vmm/tracker.h"

/* `file` is from path_create. If `path` is a file as long as memory, the result is that file with
 * the diff laid over it. `tracker` must have collected for an image, or be unopened. */
int diff_write(const char *path, struct draft *file, const struct guest_memory *memory,
               const struct tracker *tracker, struct error *err);
