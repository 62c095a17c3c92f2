/* The pages that a guest needs right after a restore, as the last records of its state file. */
#pragma once

#include "snapshot/layer.h"
#include "snapshot/state.h"

#define WORKING_SET_PAGES_MAX 16384

struct working_set {
    /* It is being recorded, so the VMM must read no page that the guest does not touch. */
    bool rehearsing;
    struct layer_index touched, written; /* all that is written is also touched */
};

void working_set_put(struct state_writer *writer, const struct working_set *set);

/* A state that has none gives an empty one. The runs stay in the reader. */
int working_set_get(struct state_reader *reader, uint64_t memory_size, struct working_set *set,
                    struct error *err);

/* Copies the runs, which a reader only lends. Without memory for that, `kept` is empty. */
void working_set_keep(struct working_set *kept, const struct working_set *set);
void working_set_free(struct working_set *kept);
