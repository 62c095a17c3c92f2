#include "vmm/prefault.h"

#include <sched.h>
#include <stdatomic.h>
#include <sys/mman.h>

#include "vmm/process.h"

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
/* A second thread pays off only for at least this many runs. */
#define RUNS_WORTH_A_THREAD 32

/* Makes the private copies of the written pages. Two threads can share the work. */
struct copier {
    uint8_t *memory;
    const struct layer_index *written;
    /* These are left out, because they are still being written. Their parent has mostly filled them
     * with other data since the working set was recorded. */
    const struct layer_index *pieces;
    atomic_size_t next; /* the first run that no thread has taken */
};

/* Copies each run that begins below the page `end`, unless another thread has taken it. */
static void copy_below(struct copier *copier, uint64_t end)
{
    const struct layer_index *written = copier->written;

    for (size_t i = copier->next; i < written->count && written->runs[i].first < end;
         i = copier->next) {
        struct layer_run run = written->runs[i];

        if (atomic_compare_exchange_weak(&copier->next, &i, i + 1) && run.kind == RUN_DATA &&
            !layer_index_find(copier->pieces, run.first))
            madvise(copier->memory + run.first * PAGE_BYTES, run.count * PAGE_BYTES,
                    MADV_POPULATE_WRITE);
    }
}

static void *copy_all(void *copier)
{
    copy_below(copier, UINT64_MAX);
    return NULL;
}

static bool has_several_processors(void)
{
    cpu_set_t allowed;

    return sched_getaffinity(0, sizeof allowed, &allowed) < 0 || CPU_COUNT(&allowed) > 1;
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

/* A block's copies are made before it is mapped, because KVM maps a page as writable only if it is
 * already writable in the VMM. If the other thread is late with one, the guest just takes a fault.
 * No call goes past the end of a block, so none crosses the hole in the guest's memory either. */
static void map_touched(int vcpu, const struct layer_index *touched,
                        const struct bitmap *huge_blocks, struct copier *copier)
{
    uint64_t done = 0;

    for (const struct layer_run *run = touched->runs; run < touched->runs + touched->count; run++) {
        uint64_t end = run->first + (run->kind == RUN_DATA ? run->count : 0);

        for (uint64_t page = MAX(done, run->first); page < end; page = done) {
            uint64_t block_end = ALIGN_UP(page + 1, BLOCK_PAGES);

            copy_below(copier, block_end);
            if (!layer_index_find(copier->pieces, page))
                map_pages(vcpu, page, MIN(end, block_end));
            /* One page is enough to map all of a huge block. */
            done = bitmap_test(huge_blocks, page / BLOCK_PAGES) ? block_end : MIN(end, block_end);
        }
    }
}

void prefault(const struct machine *machine, const struct working_set *set,
              const struct stack *with_huge_layer)
{
    const struct guest_memory *memory = &machine->memory;
    struct copier copier = {memory->host, &set->written, &machine->fetcher.pieces};
    AUTO(bitmap_close) struct bitmap huge_blocks = {0};
    struct error ignored;
    pthread_t helper;

    if (set->rehearsing)
        madvise(memory->host, memory->size, MADV_RANDOM);

    bool has_helper = set->written.count >= RUNS_WORTH_A_THREAD && has_several_processors() &&
                      process_start_thread(&helper, copy_all, &copier, 0, &ignored) == 0;
    if (set->touched.count > 0 && vm_capability(&machine->vm, KVM_CAP_PRE_FAULT_MEMORY) &&
        bitmap_open(&huge_blocks, howmany(memory->size, HUGE_PAGE_BYTES), &ignored) == 0) {
        if (with_huge_layer)
            find_huge_blocks(&huge_blocks, with_huge_layer, &set->written);
        map_touched(machine->vcpus.each[0].fd, &set->touched, &huge_blocks, &copier);
    }
    copy_all(&copier);
    if (has_helper)
        pthread_join(helper, NULL);
}
