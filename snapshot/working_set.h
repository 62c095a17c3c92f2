/* A working set lists the pages that a guest needs right after a restore. It is stored in the last
 * records of the state file. */
#pragma once

#include "snapshot/layer.h"
#include "snapshot/state.h"

#define WORKING_SET_PAGES_MAX 16384
#define WORKING_SET_WARM_PAGES_MAX (256 * MIB / PAGE_BYTES)

struct working_set {
    /* The set is being recorded, so the VMM must not read pages that the guest leaves alone. */
    bool rehearsing;
    struct layer_index touched, written; /* every written page is also in `touched` */
    /* The blocks that a first command and the template's warm commands use most. Only a bake lists
     * them. */
    struct layer_index warm;
};

void working_set_put(struct state_writer *writer, const struct working_set *set);

/* Reads the working set, which is empty if the state has none. The runs point into the reader's
 * buffer. */
int working_set_get(struct state_reader *reader, uint64_t memory_size, struct working_set *set,
                    struct error *err);

/* Works like working_set_get, but first skips the records that describe the machine. */
int working_set_find(struct state_reader *reader, uint64_t memory_size, struct working_set *set,
                     struct error *err);

/* Copies the runs that snapshots inherit, so that they outlive the reader. If memory runs out,
 * `kept` is empty. */
void working_set_keep(struct working_set *kept, const struct working_set *set);
void working_set_free(struct working_set *kept);
