#include "sandbox/template/rehearsal.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "sandbox/agent.h"
#include "sandbox/launch.h"
#include "sandbox/snapshots.h"
#include "snapshot/working_set.h"
#include "store/nameless.h"

/* The bake's memory file. It is evicted from the page cache first, so the cache then shows which
 * pages the guest has read. */
struct image {
    int fd;
    uint64_t size;
    uint8_t *bytes;
    uint8_t *resident; /* one byte for each page, from mincore */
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

static int list_resident(const struct image *image, struct layer_run among,
                         struct layer_index *list, struct error *err)
{
    for (uint64_t page = among.first; page < among.first + among.count; page++) {
        if (image->resident[page] & 1)
            TRY(layer_index_append(list, page, 1, RUN_DATA, err));
    }
    return 0;
}

static int list_touched(const struct image *image, struct layer_index *touched, struct error *err)
{
    if (mincore(image->bytes, image->size, image->resident) < 0)
        return error_errno(err, "cannot see what was read");
    TRY(list_resident(image, (struct layer_run){0, (uint32_t)(image->size / PAGE_BYTES)}, touched,
                      err));
    if (layer_index_data_pages(touched) > WORKING_SET_PAGES_MAX)
        return error_set(err, E2BIG, "the working set is too large, or the store is in memory");
    return 0;
}

/* Lists the pages that the guest wrote. A fork's layer holds those, and also some gaps between
 * them. Most gaps were never touched, so only resident pages are listed. */
static int list_written(dayfly_sandbox *guest, const struct image *image,
                        struct layer_index *written, struct error *err)
{
    AUTO(layer_index_free) struct layer_index layer = {0};
    AUTO(open_snapshot_close) dayfly_snapshot after = OPEN_SNAPSHOT_INIT;
    const struct fd_list *memory = &after.files.memory;

    TRY(snapshot_capture(&after, guest, err));
    TRY(layer_read_index(memory->fds[memory->count - 1], &layer, err));
    for (size_t i = 0; i < layer.count && layer.size == image->size; i++) {
        if (layer.runs[i].kind == RUN_DATA)
            TRY(list_resident(image, layer.runs[i], written, err));
    }
    return 0;
}

static int write_state(const struct state_reader *plain, const struct working_set *set, int fd,
                       struct error *err)
{
    AUTO(state_writer_free) struct state_writer writer = {0};

    state_put_rest(&writer, plain);
    working_set_put(&writer, set);
    return state_write(&writer, fd, err);
}

/* Runs a first command and records the pages that it uses. An image may lack `true`, so the exit
 * status is ignored. */
static int record(struct snapshot bake, const struct state_reader *plain, struct working_set *set,
                  struct error *err)
{
    struct dayfly_exec_options command = {sizeof command, .argv = (const char *[]){"true", NULL}};
    AUTO(image_close) struct image image = {0};
    AUTO_CLOSE int state = bake.state = nameless_make_in_memory(err);

    TRY(state);
    TRY(write_state(plain, &(struct working_set){.rehearsing = true}, state, err));
    lseek(state, 0, SEEK_SET);
    TRY(image_open(&image, bake.memory.fds[0], err));

    AUTO_LAUNCHED *guest =
        launch_run(&(struct launch){&bake, .ttl_ms = DAYFLY_TTL_NONE, .start.for_bake = true}, err);
    if (!guest)
        return -1;
    TRY(agent_wake(guest, WAKE_FRESH, err));
    TRY(dayfly_exec(guest, &command, NULL));
    TRY(list_touched(&image, &set->touched, err));
    return list_written(guest, &image, &set->written, err);
}

int rehearsal_run(const struct snapshot *bake, int state, const struct progress *progress,
                  struct error *err)
{
    AUTO(state_reader_free) struct state_reader plain = {0};
    AUTO(working_set_free) struct working_set set = {0};

    TRY(state_read(&plain, bake->state, err));

    bool recorded = record(*bake, &plain, &set, err) == 0;
    if (!recorded)
        progress_say(progress, "the rehearsal failed, so creates will be slower: %s", err->message);
    return write_state(&plain, recorded ? &set : &(struct working_set){0}, state, err);
}
