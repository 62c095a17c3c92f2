/* Tracks which pages of memory have changed since the last layer was taken, and which since the
 * last image was written. Before the first of each, changes count from the machine's start. */
#pragma once

#include "vmm/vm.h"

/* Written pages are recorded in KVM's dirty log and in the memory's `dirty` bitmap. KVM's log rules
 * out huge pages, so it can be put off until the first save. That save takes the written pages from
 * the host's page tables instead. It is safe to call tracker_close on a zeroed struct. */
struct tracker {
    const struct vm *vm;
    struct guest_memory *memory;
    int pagemap;       /* borrowed; -1 once KVM's dirty log is on */
    struct bitmap log; /* a copy of KVM's dirty log */
    struct bitmap freed;
    struct bitmap last_written, last_freed; /* the last layer's pages, in case it was lost */
    /* Pages that the next layer or image needs, but that the other kind of save has already cleared
     * from the log. */
    struct bitmap owed_to_layer, owed_to_image;
    bool layer_is_owed; /* if false, a fork can skip the empty `owed_to_layer` */
};

/* Starts tracking. Call it before anything writes to memory. If `pagemap` is -1, the VM's dirty log
 * must be on already. */
int tracker_open(struct tracker *tracker, const struct vm *vm, struct guest_memory *memory,
                 int pagemap, struct error *err);
void tracker_close(struct tracker *tracker);

/* Records that the guest has freed pages. The memory's `on_discard` callback calls this. */
void tracker_note_freed(struct tracker *tracker, uint64_t first, uint64_t end);

/* The remaining functions need a paused machine. */

/* Collects all pages written since the last layer into the memory's `dirty` bitmap. With `redo`, it
 * adds the last layer's pages too. */
int tracker_collect(struct tracker *tracker, bool redo, struct error *err);
/* Records the collected pages as the last layer, and starts tracking for the next one. */
void tracker_start_afresh(struct tracker *tracker);

/* Collects all pages written since the last image into `owed_to_image`. */
int tracker_collect_for_image(struct tracker *tracker, struct error *err);
/* Records that the collected pages have been written to an image. */
void tracker_settle_image(struct tracker *tracker);
