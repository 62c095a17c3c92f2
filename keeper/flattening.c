#include "keeper/flattening.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "keeper/links.h"
#include "keeper/persistence.h"
#include "keeper/vmm.h"
#include "snapshot/flatten.h"
#include "snapshot/layer.h"
#include "store/disk_space.h"
#include "store/nameless.h"

#define LAYERS_LEFT_MAX 4
#define URGENT_FILE_COUNT (SNAPSHOT_STACK_MAX - 4)
/* A merge waits this long, so that the children of the fork that caused it start first, and a
 * short-lived sandbox does not merge at all. */
#define DELAY_US 250000
#define NICENESS 19
#define WORTH_FREEING (16 * MIB)

static uint64_t blocks_of(int fd)
{
    struct stat info;

    return fstat(fd, &info) < 0 ? 0 : (uint64_t)info.st_blocks;
}

/* A discarded page takes no blocks, but merging it frees the same page in the layers below. */
static uint64_t blocks_covered_by(int fd)
{
    AUTO(layer_index_free) struct layer_index index = {0};

    if (layer_read_index(fd, &index, &(struct error){0}) < 0)
        return blocks_of(fd);
    return MAX(blocks_of(fd), layer_index_data_pages(&index) * (PAGE_BYTES / S_BLKSIZE));
}

/* A layer that is much larger than all above it is left alone, and stays shared. But one that
 * has mostly discarded pages is merged, since that is how the layers below it shrink. */
static size_t lowest_to_merge(const struct fd_list *stack, size_t end)
{
    size_t first = end;

    for (uint64_t above = 0; first > 1; first--) {
        uint64_t blocks = blocks_of(stack->fds[first - 1]);
        uint64_t covered = blocks_covered_by(stack->fds[first - 1]);

        if (first <= LAYERS_LEFT_MAX && blocks > 2 * above && covered <= 2 * blocks)
            break;
        above += covered;
    }
    return first;
}

static int work(struct keeper *keeper, struct error *err)
{
    const struct flattening *flattening = &keeper->flattening;
    const int *layers = flattening->stack->fds + flattening->first;
    bool of_disk = flattening->stack == &keeper->frozen.disk;

    if (flattening->stack->count < URGENT_FILE_COUNT) {
        setpriority(PRIO_PROCESS, 0, NICENESS);
        usleep(DELAY_US);
    }
    for (size_t i = 0; of_disk && i < flattening->count; i++)
        TRY(nameless_await_frozen(layers[i], "a layer of the disk",
                                  deadline_in_ms(WRITERS_TIMEOUT_MS), err));

    uint64_t size;
    TRY(file_size(flattening->stack->fds[0], &size, err));
    TRY(layers_flatten(layers, flattening->count, size, flattening->merged, err));
    /* The keeper would otherwise wait for this when it stores the layer. */
    if (of_disk && keeper->persistent && fsync(flattening->merged) < 0)
        return error_errno(err, "cannot store a layer of the disk");
    return 0;
}

/* Puts the merged layer in the place of those that it was made from. The VMM keeps the memory that
 * it has mapped, but its stack of the disk must match the keeper's. */
static int adopt(struct keeper *keeper, struct error *err)
{
    struct flattening *flattening = &keeper->flattening;
    struct fd_list *stack = flattening->stack;
    AUTO_CLOSE int layer = file_reopen(flattening->merged, err);

    fd_close(&flattening->merged);
    TRY(layer);
    if (stack == &keeper->frozen.disk) {
        TRY(vmm_hand(keeper, "merged", layer, err));
        TRY(vmm_put(keeper, "PUT /layers/merge",
                    json_pack("{ss ss si si}", "drive_id", VMM_DRIVE, "layer", "fd:merged", "first",
                              (int)flattening->first - 1, "count", (int)flattening->count),
                    err));
    }

    origin_separate(keeper);

    struct fd_list newer =
        fd_list_split(stack, stack->count - flattening->first - flattening->count);
    struct fd_list replaced = fd_list_split(stack, flattening->count);
    fd_list_close(&replaced);
    stack->fds[stack->count++] = fd_take(&layer);
    fd_list_extend(stack, &newer);
    return 0;
}

/* While a capture runs, its task may be about to use the links of the old layers. The capture then
 * prunes those links itself, after each of its tasks. */
static void done(struct keeper *keeper, const struct error *failure)
{
    struct flattening *flattening = &keeper->flattening;

    if (failure) {
        flattening->failure = *failure;
        fd_close(&flattening->merged);
    } else if (adopt(keeper, &flattening->failure) == 0) {
        /* If this fails the store keeps the old layers, which show the same disk. */
        if (flattening->stack == &keeper->frozen.disk)
            persistence_save(keeper, &(struct error){0});
        if (keeper->capture.task.pid == 0)
            links_prune(keeper);
        flattening_consider(keeper, flattening->depth);
    }
}

static struct fd_list *deeper_stack(struct keeper *keeper)
{
    struct snapshot *frozen = &keeper->frozen;

    return frozen->disk.count > frozen->memory.count ? &frozen->disk : &frozen->memory;
}

/* True if the guest has discarded so much that merging all the disk's layers is likely to halve
 * them. The lowest layer has nothing under it to free. */
static bool has_much_to_free(const struct fd_list *disk)
{
    uint64_t taken = 0, discarded = 0;

    for (size_t i = 1; i < disk->count; i++) {
        uint64_t blocks = blocks_of(disk->fds[i]);

        taken += blocks;
        discarded += i > 1 ? blocks_covered_by(disk->fds[i]) - blocks : 0;
    }
    return discarded >= MAX(taken / 2, WORTH_FREEING / S_BLKSIZE);
}

/* A merge copies the layers before it frees them, and may use the reserve only if it is urgent. */
static bool has_room(const struct keeper *keeper, const struct fd_list *stack, size_t first,
                     size_t end)
{
    uint64_t needed = keeper->start.disk_reserve;

    for (size_t i = first; i < end; i++)
        needed += blocks_of(stack->fds[i]) * S_BLKSIZE;
    return stack->count >= URGENT_FILE_COUNT ||
           disk_reserve_check(keeper->files[START_DISKS], needed, &(struct error){0}) == 0;
}

void flattening_consider(struct keeper *keeper, enum flatten_depth depth)
{
    struct flattening *flattening = &keeper->flattening;
    struct fd_list *stack = deeper_stack(keeper);
    /* A child shares its layers with its parent, so merging them would free nothing. */
    bool is_child = depth == FLATTEN_AT_START && !start_is_wake(&keeper->start);
    size_t first = 1, end = keeper->frozen.disk.count;

    if (flattening->task.pid > 0 || keeper->capture.task.pid > 0 || keeper->frozen.writer >= 0 ||
        keeper->ending)
        return;
    if (stack->count > depth) {
        /* The newest layer of a child is the one that its fork froze, and stays shared. */
        end = stack->count - (depth == FLATTEN_AT_START);
        first = lowest_to_merge(stack, end);
    } else if (!is_child && has_much_to_free(&keeper->frozen.disk)) {
        stack = &keeper->frozen.disk;
    } else {
        return;
    }
    if (!has_room(keeper, stack, first, end))
        return;
    *flattening = (struct flattening){{keeper, work, done}, depth, stack, first, end - first};
    flattening->merged = nameless_make(keeper->files[START_DISKS], &flattening->failure);

    struct fd_list needed = *stack;
    needed.fds[needed.count++] = flattening->merged;
    if (flattening->merged >= 0 && task_start(&flattening->task, needed, &flattening->failure) < 0)
        fd_close(&flattening->merged);
}

void flattening_cancel(struct keeper *keeper)
{
    if (keeper->flattening.task.pid > 0) {
        task_cancel(&keeper->flattening.task);
        fd_close(&keeper->flattening.merged);
    }
}

int flattening_make_room(struct keeper *keeper, struct error *err)
{
    struct flattening *flattening = &keeper->flattening;

    if (deeper_stack(keeper)->count < SNAPSHOT_STACK_MAX)
        return 0;
    if (flattening->failure.code != 0) {
        *err = flattening->failure;
        flattening->failure.code = 0;
        return error_wrap(err, "its layers cannot be flattened");
    }
    flattening_consider(keeper, FLATTEN_AFTER_CAPTURE);
    return error_set(err, EINPROGRESS, "its layers are being flattened");
}
