/* Runs the programs that make a template's files. */
#pragma once

#include "sandbox/template/lock.h"

/* Returns the path of a file in the templates' directory, as an argument for a helper program. */
json_t *helper_store_path(const char *folder, const char *file);

/* Returns the path of an installed program. */
json_t *helper_path(const char *helper);

/* Runs the strings of `command`, which this function releases, followed by those of `more`, and
 * reports the output as progress. */
int helper_run(const struct template_lock *lock, const struct progress *progress, json_t *command,
               json_t *more, struct error *err);

/* Makes `to` a copy of the root disk `from` with another size, and releases both paths. */
int helper_resize_disk(const struct template_lock *lock, const struct progress *progress,
                       json_t *from, json_t *to, uint64_t mib, struct error *err);
