#include "vmm/prefault.h"

#include <sys/mman.h>

/* Linux 6.11 added these. */
#ifndef KVM_PRE_FAULT_MEMORY
struct kvm_pre_fault_memory {
    uint64_t gpa, size, flags, padding[5];
};

#define KVM_CAP_PRE_FAULT_MEMORY 236
#define KVM_PRE_FAULT_MEMORY _IOWR(KVMIO, 0xd5, struct kvm_pre_fault_memory)
#endif

/* The position of a huge layer in its stack. */
#define HUGE_LAYER_FILE 1

static void copy_pages(const struct guest_memory *memory, uint64_t first, uint64_t end)
{
    madvise(memory->host + first * PAGE_BYTES, (end - first) * PAGE_BYTES, MADV_POPULATE_WRITE);
}

static void map_pages(int vcpu, uint64_t first, uint64_t end)
{
    uint64_t offset = first * PAGE_BYTES;
    struct kvm_pre_fault_memory range = {
        offset < MEMORY_HOLE_START ? offset : offset - MEMORY_HOLE_START + MEMORY_HOLE_END,
        (end - first) * PAGE_BYTES};

    ioctl(vcpu, KVM_PRE_FAULT_MEMORY, &range);
}

/* Sets the bit of each block that comes whole from the huge layer, and that has no private page. */
static void find_huge_blocks(struct bitmap *blocks, const struct stack *stack,
                             const struct layer_index *written)
{
    for (const struct extent *one = stack->extents; one < stack->extents + stack->extent_count;
         one++) {
        uint64_t first = howmany(one->start, HUGE_PAGE_BYTES), end = one->end / HUGE_PAGE_BYTES;

        if (one->file == HUGE_LAYER_FILE && first < end)
            bitmap_set(blocks, first, end);
    }
    for (const struct layer_run *run = written->runs; run < written->runs + written->count; run++)
        bitmap_clear(blocks, run->first / BLOCK_PAGES,
                     howmany(run->first + run->count, BLOCK_PAGES));
}

/* Steps through the runs of a working set. */
struct cursor {
    const struct layer_index *runs, *skipped; /* it leaves out the pages in `skipped` */
    size_t run, skip;
    uint64_t first, last; /* the range [first, last) that it has found */
};

/* Finds the next range at or after `last`, and returns false if there is none. No range goes past
 * the end of a block, so none crosses the hole in the guest's memory either. */
static bool cursor_next(struct cursor *at)
{
    while (at->run < at->runs->count) {
        struct layer_run run = at->runs->runs[at->run];
        uint64_t end = run.first + (run.kind == RUN_DATA ? run.count : 0);
        uint64_t limit =
            at->skip < at->skipped->count ? at->skipped->runs[at->skip].first : UINT64_MAX;

        at->first = MAX(at->last, run.first);
        if (at->first >= end) {
            at->run++;
        } else if (at->first >= limit) {
            at->last = MAX(at->first, limit + at->skipped->runs[at->skip++].count);
        } else {
            at->last = MIN(MIN(end, limit), ALIGN_UP(at->first + 1, BLOCK_PAGES));
            return true;
        }
    }
    return false;
}

/* The private copies are made first. KVM maps a page as writable only if it is already writable in
 * the VMM. The pieces that are still being written are left out, because their parent has mostly
 * filled them with other data since the working set was recorded. */
void prefault(const struct machine *machine, const struct working_set *set,
              const struct stack *with_huge_layer)
{
    const struct guest_memory *memory = &machine->memory;
    const struct layer_index *pieces = &machine->fetcher.pieces;
    AUTO(bitmap_close) struct bitmap huge_blocks = {0};

    if (set->rehearsing)
        madvise(memory->host, memory->size, MADV_RANDOM);
    for (struct cursor at = {&set->written, pieces}; cursor_next(&at);)
        copy_pages(memory, at.first, at.last);
    if (set->touched.count == 0 || !vm_capability(&machine->vm, KVM_CAP_PRE_FAULT_MEMORY) ||
        bitmap_open(&huge_blocks, howmany(memory->size, HUGE_PAGE_BYTES), &(struct error){0}) < 0)
        return;
    if (with_huge_layer)
        find_huge_blocks(&huge_blocks, with_huge_layer, &set->written);
    for (struct cursor at = {&set->touched, pieces}; cursor_next(&at);) {
        map_pages(machine->vcpus.each[0].fd, at.first, at.last);
        /* One page is enough to map all of a huge block. */
        if (bitmap_test(&huge_blocks, at.first / BLOCK_PAGES))
            at.last = ALIGN_UP(at.last, BLOCK_PAGES);
    }
}
