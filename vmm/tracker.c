#include "vmm/tracker.h"

#include <sys/prctl.h>

#include "base/pagemap.h"

int tracker_open(struct tracker *tracker, const struct vm *vm, struct guest_memory *memory,
                 int pagemap, struct error *err)
{
    struct bitmap *all[] = {&memory->dirty,         &tracker->log,        &tracker->freed,
                            &tracker->last_written, &tracker->last_freed, &tracker->owed_to_layer,
                            &tracker->owed_to_image};

    /* Before 5.18, Linux let a transparent huge page be written in place once the shadow process
     * had exited, even though the pipe still referred to it. A kernel that can scan a pagemap is
     * newer than that, and KVM's dirty log uses small pages anyway. */
    if (pagemap < 0)
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
    *tracker = (struct tracker){vm, memory, pagemap};
    for (size_t i = 0; i < ARRAY_LEN(all); i++)
        TRY(bitmap_open(all[i], memory->size / PAGE_BYTES, err));
    return 0;
}

void tracker_close(struct tracker *tracker)
{
    if (tracker->memory)
        bitmap_close(&tracker->memory->dirty);
    bitmap_close(&tracker->log);
    bitmap_close(&tracker->freed);
    bitmap_close(&tracker->last_written);
    bitmap_close(&tracker->last_freed);
    bitmap_close(&tracker->owed_to_layer);
    bitmap_close(&tracker->owed_to_image);
    *tracker = (struct tracker){0};
}

void tracker_note_freed(struct tracker *tracker, uint64_t first, uint64_t end)
{
    if (tracker->pagemap < 0) {
        bitmap_set(&tracker->log, first, end);
        vm_clear_log(tracker->vm, &tracker->log, first, end);
    }
    bitmap_clear(&tracker->memory->dirty, first, end);
    bitmap_clear(&tracker->last_written, first, end);
    bitmap_clear(&tracker->owed_to_layer, first, end);
    bitmap_set(&tracker->freed, first, end);
}

int tracker_collect_for_image(struct tracker *tracker, struct error *err)
{
    struct guest_memory *memory = tracker->memory;

    if (tracker->pagemap >= 0) {
        TRY(pagemap_find_written(tracker->pagemap, memory->host, &memory->dirty, err));
    } else {
        TRY(vm_read_log(tracker->vm, &tracker->log, err));
        bitmap_merge(&memory->dirty, &tracker->log);
    }
    bitmap_merge(&tracker->owed_to_image, &memory->dirty);
    return 0;
}

/* If the log cannot be started, the next save scans the page tables again. It then includes more
 * pages than it needs, but misses none. */
static void restart_log(struct tracker *tracker)
{
    if (tracker->pagemap < 0)
        vm_clear_log(tracker->vm, &tracker->log, 0, tracker->log.bits);
    else if (vm_start_log(tracker->vm, tracker->memory, &(struct error){0}) == 0)
        tracker->pagemap = -1;
}

void tracker_settle_image(struct tracker *tracker)
{
    uint64_t pages = tracker->log.bits;

    restart_log(tracker);
    bitmap_merge(&tracker->owed_to_layer, &tracker->memory->dirty);
    bitmap_clear(&tracker->memory->dirty, 0, pages);
    bitmap_clear(&tracker->owed_to_image, 0, pages);
    tracker->layer_is_owed = true;
}

int tracker_collect(struct tracker *tracker, bool redo, struct error *err)
{
    TRY(tracker_collect_for_image(tracker, err));
    if (tracker->layer_is_owed)
        bitmap_merge(&tracker->memory->dirty, &tracker->owed_to_layer);
    if (redo) {
        bitmap_merge(&tracker->memory->dirty, &tracker->last_written);
        bitmap_merge(&tracker->freed, &tracker->last_freed);
    }
    return 0;
}

void tracker_start_afresh(struct tracker *tracker)
{
    restart_log(tracker);
    bitmap_hand_over(&tracker->memory->dirty, &tracker->last_written);
    bitmap_hand_over(&tracker->freed, &tracker->last_freed);
    if (tracker->layer_is_owed)
        bitmap_clear(&tracker->owed_to_layer, 0, tracker->log.bits);
    tracker->layer_is_owed = false;
}
