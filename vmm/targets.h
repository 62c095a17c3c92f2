/* The two files that a save writes.
 *
 * New files take the old ones' names, which loses nothing if the save fails. But that would go
 * unseen by a hard link, such as orchestrators make into a jail, and a diff is meant to be merged.
 * Then both are written in place, unless a machine may have the memory mapped. It is both or
 * neither, so that no name is left with the state of one save and the memory of another. */
#pragma once

#include "base/file.h"

struct targets {
    struct draft state, memory;
    bool merges;        /* `memory` holds the base of a diff */
    bool replaces_base; /* it should have, but is a new file */
};

#define TARGETS_INIT           \
    {                          \
        DRAFT_INIT, DRAFT_INIT \
    }

/* `diff_size` is the memory's size for a diff, and otherwise 0. Both files are left empty, but for
 * a base. */
int targets_open(struct targets *targets, const char *state_path, const char *memory_path,
                 uint64_t diff_size, struct error *err);
int targets_publish(struct targets *targets, struct error *err);
void targets_close(struct targets *targets);
