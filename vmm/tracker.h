/* Which pages of memory have changed since the last layer was taken, or since the start. */
#pragma once

#include "vmm/vm.h"

/* What was written is in KVM's log and in the memory's `dirty`. A zeroed one can be closed. */
struct tracker {
    const struct vm *vm;
    struct guest_memory *memory;
    struct bitmap log; /* a copy of KVM's */
    struct bitmap freed;
    struct bitmap last_written, last_freed; /* the last layer's, in case it was lost */
};

/* Before anything writes to the memory. The VM must have been made with a log. */
int tracker_open(struct tracker *tracker, const struct vm *vm, struct guest_memory *memory,
                 struct error *err);
void tracker_close(struct tracker *tracker);

/* For the memory's `on_discard`. */
void tracker_note_freed(struct tracker *tracker, uint64_t first, uint64_t end);

/* Both need a paused machine. */

/* Brings all that was written into the memory's `dirty`; with `redo`, the last layer's too. */
int tracker_collect(struct tracker *tracker, bool redo, struct error *err);
/* What was collected is now the last layer. */
void tracker_start_afresh(struct tracker *tracker);
