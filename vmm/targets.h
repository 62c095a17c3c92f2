/* The two files that a save writes.
 *
 * Normally, new files are renamed over the old ones, so a failed save loses nothing. But a hard
 * link, such as orchestrators make into a jail, would still show the old file, and a diff is meant
 * to be merged into its base. In those cases the files are written in place, unless a machine may
 * have the memory file mapped. Either both are written in place or neither is, so that no pair of
 * names has the state of one save and the memory of another. */
#pragma once

#include "base/file.h"

struct targets {
    struct draft state, memory;
    bool merges;        /* `memory` holds the base of a diff */
    bool replaces_base; /* the diff has a base, but `memory` had to be a new file */
};

#define TARGETS_INIT           \
    {                          \
        DRAFT_INIT, DRAFT_INIT \
    }

/* Opens both files and empties them, except for a memory file that is the base of a diff.
 * `diff_size` is the size of memory for a diff, and 0 otherwise. */
int targets_open(struct targets *targets, const char *state_path, const char *memory_path,
                 uint64_t diff_size, struct error *err);
int targets_publish(struct targets *targets, struct error *err);
void targets_close(struct targets *targets);
