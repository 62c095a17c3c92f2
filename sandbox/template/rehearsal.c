#include "sandbox/template/rehearsal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "sandbox/agent.h"
#include "sandbox/launch.h"
#include "sandbox/snapshots.h"
#include "sandbox/template/provision.h"
#include "snapshot/working_set.h"
#include "store/nameless.h"

/* A block is worth a huge page if the guest uses at least this many of its pages. */
#define WARM_PAGES_MIN 8

/* The bake's memory file. It is evicted from the page cache first, so the cache then shows which
 * pages the guest has read. */
struct image {
    int fd;
    uint64_t size;
    uint8_t *bytes;
    uint8_t *resident; /* one byte for each page, from mincore */
};

struct rehearsal {
    const struct snapshot *bake;
    const struct template *template;
    struct state_reader plain; /* the bake's state, without a working set */
    struct image image;
    struct bitmap touched;
    struct working_set set;
};

static int image_open(struct image *image, int fd, struct error *err)
{
    TRY(file_size(fd, &image->size, err));

    void *bytes = mmap(NULL, image->size, PROT_READ, MAP_SHARED, fd, 0);
    if (bytes == MAP_FAILED)
        return error_errno(err, "cannot map the memory");
    image->fd = fd;
    image->bytes = bytes;
    if (!(image->resident = malloc(image->size / PAGE_BYTES)) || fdatasync(fd) < 0)
        return error_errno(err, "cannot prepare the memory");
    posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED);
    return 0;
}

/* Reads the file back into the page cache for the first sandboxes, and unmaps it. */
static void image_close(struct image *image)
{
    free(image->resident);
    if (!image->bytes)
        return;
    for (uint64_t start = 0, end; file_find_data(image->fd, image->size, &start, &end); start = end)
        madvise(image->bytes + start, end - start, MADV_POPULATE_READ);
    munmap(image->bytes, image->size);
}

static int image_probe(const struct image *image, struct error *err)
{
    if (mincore(image->bytes, image->size, image->resident) < 0)
        return error_errno(err, "cannot see what was read");
    return 0;
}

static void rehearsal_close(struct rehearsal *rehearsal)
{
    state_reader_free(&rehearsal->plain);
    image_close(&rehearsal->image);
    bitmap_close(&rehearsal->touched);
    working_set_free(&rehearsal->set);
}

static int find_touched(struct rehearsal *rehearsal, struct error *err)
{
    const struct image *image = &rehearsal->image;

    TRY(image_probe(image, err));
    TRY(bitmap_open(&rehearsal->touched, image->size / PAGE_BYTES, err));
    for (uint64_t page = 0; page < rehearsal->touched.bits; page++) {
        if (image->resident[page] & 1)
            bitmap_set(&rehearsal->touched, page, page + 1);
    }
    return 0;
}

static int list_touched(struct rehearsal *rehearsal, struct error *err)
{
    struct layer_index *touched = &rehearsal->set.touched;

    layer_index_free(touched);
    TRY(layer_index_from_pages(touched, rehearsal->image.size, &rehearsal->touched, err));
    if (layer_index_data_pages(touched) > WORKING_SET_PAGES_MAX)
        return error_set(err, E2BIG, "the working set is too large, or the store is in memory");
    return 0;
}

/* Lists the pages that the guest wrote, which are the data runs of a fork's layer. */
static int list_written(dayfly_sandbox *guest, uint64_t size, struct layer_index *written,
                        struct error *err)
{
    AUTO(layer_index_free) struct layer_index layer = {0};
    AUTO(open_snapshot_close) dayfly_snapshot after = OPEN_SNAPSHOT_INIT;
    const struct fd_list *memory = &after.files.memory;

    TRY(snapshot_capture(&after, guest, CAPTURE_TO_READ, err));
    TRY(layer_read_index(memory->fds[memory->count - 1], &layer, err));
    for (size_t i = 0; i < layer.count && layer.size == size; i++) {
        if (layer.runs[i].kind == RUN_DATA)
            TRY(layer_index_append(written, layer.runs[i].first, layer.runs[i].count, RUN_DATA,
                                   err));
    }
    return 0;
}

static unsigned count_resident(const struct image *image, uint64_t block)
{
    unsigned count = 0;

    for (uint64_t page = block * BLOCK_PAGES; page < (block + 1) * BLOCK_PAGES; page++)
        count += image->resident[page] & 1;
    return count;
}

/* Lists the blocks in which the guest has used many pages. If there are too many, it asks for more
 * pages. An empty block is left out, since it will be anonymous memory. */
static int list_warm(const struct image *image, struct layer_index *warm, struct error *err)
{
    TRY(image_probe(image, err));
    for (unsigned wanted = WARM_PAGES_MIN;; wanted += howmany(wanted, 4)) {
        layer_index_free(warm);
        for (uint64_t block = 0; block < image->size / HUGE_PAGE_BYTES; block++) {
            uint64_t start = block * HUGE_PAGE_BYTES, end;

            if (count_resident(image, block) >= wanted &&
                file_find_data(image->fd, start + HUGE_PAGE_BYTES, &start, &end))
                TRY(layer_index_append(warm, block * BLOCK_PAGES, BLOCK_PAGES, RUN_DATA, err));
        }
        if (layer_index_data_pages(warm) <= WORKING_SET_WARM_PAGES_MAX)
            return 0;
    }
}

static int write_state(const struct state_reader *plain, const struct working_set *set, int fd,
                       struct error *err)
{
    AUTO(state_writer_free) struct state_writer writer = {0};

    state_put_rest(&writer, plain);
    working_set_put(&writer, set);
    return state_write(&writer, fd, err);
}

/* Starts a sandbox with the working set so far, and runs a first command. An image may lack `true`,
 * so the exit status is ignored. */
static int run_first_command(const struct rehearsal *rehearsal, dayfly_sandbox **guest,
                             struct error *err)
{
    struct dayfly_exec_options command = {sizeof command, .argv = (const char *[]){"true", NULL}};
    struct working_set so_far = {.rehearsing = true, .touched = rehearsal->set.touched};
    struct snapshot from = *rehearsal->bake;
    AUTO_CLOSE int state = from.state = nameless_make_in_memory(err);

    TRY(state);
    TRY(write_state(&rehearsal->plain, &so_far, state, err));
    lseek(state, 0, SEEK_SET);
    *guest =
        launch_run(&(struct launch){&from, .ttl_ms = DAYFLY_TTL_NONE, .start.for_bake = true}, err);
    TRY(*guest ? agent_wake(*guest, WAKE_FRESH, err) : -1);
    return dayfly_exec(*guest, &command, NULL);
}

/* The first run finds the pages that are only read, and then the warm blocks. */
static int record_reads(struct rehearsal *rehearsal, struct error *err)
{
    AUTO(layer_index_free) struct layer_index written = {0};
    AUTO_LAUNCHED *guest = NULL;

    TRY(image_open(&rehearsal->image, rehearsal->bake->memory.fds[0], err));
    TRY(run_first_command(rehearsal, &guest, err));
    TRY(find_touched(rehearsal, err));
    TRY(list_touched(rehearsal, err));
    TRY(list_written(guest, rehearsal->image.size, &written, err));
    for (const struct layer_run *run = written.runs; run < written.runs + written.count; run++)
        bitmap_clear(&rehearsal->touched, run->first, run->first + run->count);
    TRY(provision_warm(guest, rehearsal->template, &(struct progress){0}, err));
    return list_warm(&rehearsal->image, &rehearsal->set.warm, err);
}

/* The first run waits for the disk so often that the guest's timers and background work write many
 * pages, which a real create never gets to. So a second, fast run finds the pages that are written.
 */
static int record_writes(struct rehearsal *rehearsal, struct error *err)
{
    struct layer_index *written = &rehearsal->set.written;
    AUTO_LAUNCHED *guest = NULL;

    TRY(run_first_command(rehearsal, &guest, err));
    TRY(list_written(guest, rehearsal->image.size, written, err));
    for (const struct layer_run *run = written->runs; run < written->runs + written->count; run++)
        bitmap_set(&rehearsal->touched, run->first, run->first + run->count);
    return list_touched(rehearsal, err);
}

int rehearsal_run(const struct snapshot *bake, const struct template *template, int state,
                  const struct progress *progress, struct error *err)
{
    AUTO(rehearsal_close) struct rehearsal rehearsal = {bake, template};

    TRY(state_read(&rehearsal.plain, bake->state, err));

    bool recorded = record_reads(&rehearsal, err) == 0 && record_writes(&rehearsal, err) == 0;
    if (!recorded)
        progress_say(progress, "the rehearsal failed, so creates will be slower: %s", err->message);
    return write_state(&rehearsal.plain, recorded ? &rehearsal.set : &(struct working_set){0},
                       state, err);
}
