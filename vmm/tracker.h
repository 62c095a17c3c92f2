/* Which pages of memory have changed since the last layer was taken, and which since the last
 * image was written. Each counts from the start at first. */
#pragma once

#include "vmm/vm.h"

/* What was written is in KVM's log and in the memory's `dirty`. A zeroed one can be closed. */
struct tracker {
    const struct vm *vm;
    struct guest_memory *memory;
    struct bitmap log; /* a copy of KVM's */
    struct bitmap freed;
    struct bitmap last_written, last_freed;     /* the last layer's, in case it was lost */
    struct bitmap owed_to_layer, owed_to_image; /* what the other has taken out of the log */
    bool layer_is_owed;                         /* spares a fork the reading of an empty bitmap */
};

/* Before anything writes to the memory. The VM must have been made with a log. */
int tracker_open(struct tracker *tracker, const struct vm *vm, struct guest_memory *memory,
                 struct error *err);
void tracker_close(struct tracker *tracker);

/* For the memory's `on_discard`. */
void tracker_note_freed(struct tracker *tracker, uint64_t first, uint64_t end);

/* The rest need a paused machine. */

/* Brings all that was written into the memory's `dirty`; with `redo`, the last layer's too. */
int tracker_collect(struct tracker *tracker, bool redo, struct error *err);
/* What was collected is now the last layer. */
void tracker_start_afresh(struct tracker *tracker);

/* Brings all that was written since the last image into `owed_to_image`. */
int tracker_collect_for_image(struct tracker *tracker, struct error *err);
/* What was collected is now in an image. */
void tracker_settle_image(struct tracker *tracker);
