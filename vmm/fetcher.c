#include "vmm/fetcher.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>

#include "base/log.h"
#include "base/seccomp.h"
#include "snapshot/deferred.h"
#include "vmm/filters.h"
#include "vmm/paths.h"
#include "vmm/process.h"

int fetcher_make_userfaultfd(const char *path, struct error *err)
{
    AUTO_CLOSE int device = path_open(path, O_RDWR, err);
    TRY(device);
    AUTO_CLOSE int faults = ioctl(device, USERFAULTFD_IOC_NEW, O_CLOEXEC | O_NONBLOCK);

    if (faults < 0 || ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API}) < 0)
        return error_errno(err, "cannot create a userfaultfd");
    return fd_take(&faults);
}

static struct uffdio_range range_of(const struct fetcher *fetcher, struct layer_run pages)
{
    return (struct uffdio_range){(uintptr_t)fetcher->options.memory + pages.first * PAGE_BYTES,
                                 pages.count * PAGE_BYTES};
}

/* Replaces the mapping of some pages in one step, with the layer or with empty memory. */
static int map_pages(const struct fetcher *fetcher, struct layer_run pages, bool from_layer)
{
    void *place = fetcher->options.memory + pages.first * PAGE_BYTES;

    return mmap(place, pages.count * PAGE_BYTES, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_NORESERVE | MAP_FIXED | (from_layer ? 0 : MAP_ANONYMOUS),
                from_layer ? fetcher->options.layer : -1,
                from_layer ? (off_t)(pages.first * PAGE_BYTES) : 0) == place
               ? 0
               : -1;
}

/* Maps the piece unless it is mapped, and wakes whoever waits for it. Mapping it a second time
 * would drop what the guest has written to it. */
static int supply(struct fetcher *fetcher, uint64_t piece, struct error *err)
{
    struct uffdio_range range = range_of(fetcher, fetcher->pieces.runs[piece]);

    if (!bitmap_test(&fetcher->missing, piece))
        return 0;
    bitmap_clear(&fetcher->missing, piece, piece + 1);
    if (map_pages(fetcher, fetcher->pieces.runs[piece], true) < 0 ||
        ioctl(fetcher->options.faults, UFFDIO_WAKE, &range) < 0)
        return error_errno(err, "cannot map the layer");
    return 0;
}

/* A request that cannot be sent does no harm, since the writer gets to every piece in the end. */
static void request_piece(const struct fetcher *fetcher)
{
    const struct layer_index *pieces = &fetcher->pieces;
    struct uffd_msg fault;

    if (read(fetcher->options.faults, &fault, sizeof fault) != sizeof fault)
        return;

    uint64_t page = (fault.arg.pagefault.address - (uintptr_t)fetcher->options.memory) / PAGE_BYTES;
    const struct layer_run *found = layer_index_find(pieces, page);
    if (found)
        send(fetcher->options.writer, &(uint64_t){(uint64_t)(found - pieces->runs)},
             sizeof(uint64_t), MSG_DONTWAIT | MSG_NOSIGNAL);
}

/* Returns 1 once the layer is complete. ECONNRESET only means that the writer has exited without
 * reading a request, and comes before its last answers. */
static int take_answer(struct fetcher *fetcher, struct error *err)
{
    uint64_t piece;
    ssize_t size = recv(fetcher->options.writer, &piece, sizeof piece, MSG_DONTWAIT);

    if (size < 0 && (errno == EAGAIN || errno == ECONNRESET))
        return 0;
    if (size != sizeof piece || (piece != DEFERRED_ALL && piece >= fetcher->pieces.count))
        return error_set(err, EIO, "the last layer of its memory was never completed");
    if (piece != DEFERRED_ALL)
        return supply(fetcher, piece, err);
    for (piece = 0; piece < fetcher->pieces.count; piece++)
        TRY(supply(fetcher, piece, err));
    return 1;
}

static int fetch_all(struct fetcher *fetcher, struct error *err)
{
    struct pollfd events[] = {{fetcher->options.faults, POLLIN}, {fetcher->options.writer, POLLIN}};
    int complete = 0;

    if (fetcher->options.confined)
        TRY(seccomp_confine(&filter_fetcher, err));
    sem_post(&fetcher->confined);
    while (!complete) {
        if (poll(events, ARRAY_LEN(events), -1) < 0)
            continue;
        if (events[0].revents)
            request_piece(fetcher);
        if (events[1].revents)
            TRY(complete = take_answer(fetcher, err));
    }
    return 0;
}

static void close_descriptors(struct fetcher *fetcher)
{
    fd_close(&fetcher->options.faults);
    fd_close(&fetcher->options.writer);
    fd_close(&fetcher->options.layer);
}

static void *run(void *argument)
{
    struct error err;

    if (fetch_all(argument, &err) < 0) {
        log_failure(&err);
        _exit(EXIT_FAILURE);
    }
    close_descriptors(argument);
    return NULL;
}

/* Pieces that follow each other without a gap are trapped together. */
static int trap_pieces(struct fetcher *fetcher, struct error *err)
{
    AUTO(layer_index_free) struct layer_index layer = {0};
    const struct layer_index *pieces = &fetcher->pieces;

    TRY(layer_read_index(fetcher->options.layer, &layer, err));
    if (layer.size != fetcher->options.size)
        return error_set(err, EBADMSG, "the last layer of memory has changed its size");
    TRY(deferred_list_pieces(&layer, &fetcher->pieces, err));
    TRY(bitmap_open(&fetcher->missing, pieces->count, err));
    bitmap_set(&fetcher->missing, 0, pieces->count);
    for (size_t i = 0; i < pieces->count;) {
        struct layer_run pages = {pieces->runs[i].first};

        for (; i < pieces->count && pieces->runs[i].first == pages.first + pages.count; i++)
            pages.count += pieces->runs[i].count;

        struct uffdio_register trap = {range_of(fetcher, pages), UFFDIO_REGISTER_MODE_MISSING};
        if (map_pages(fetcher, pages, false) < 0 ||
            ioctl(fetcher->options.faults, UFFDIO_REGISTER, &trap) < 0)
            return error_errno(err, "cannot watch memory with a userfaultfd");
    }
    return 0;
}

int fetcher_start(struct fetcher *fetcher, const struct fetcher_options *options, struct error *err)
{
    *fetcher = (struct fetcher){*options};
    sem_init(&fetcher->confined, 0, 0);
    tzset(); /* The thread could not do this for its log under its filter. */
    fetcher->started = trap_pieces(fetcher, err) == 0 &&
                       process_start_thread(&fetcher->thread, run, fetcher, 0, err) == 0;
    if (fetcher->started)
        return (int)TEMP_FAILURE_RETRY(sem_wait(&fetcher->confined));
    close_descriptors(fetcher);
    fetcher_finish(fetcher);
    return -1;
}

void fetcher_finish(struct fetcher *fetcher)
{
    if (fetcher->started)
        pthread_join(fetcher->thread, NULL);
    layer_index_free(&fetcher->pieces);
    bitmap_close(&fetcher->missing);
    *fetcher = (struct fetcher){0};
}
