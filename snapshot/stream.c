#include "snapshot/stream.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/uio.h>

#include "base/clock.h"
#include "base/io.h"
#include "snapshot/dense.h"

#define BATCH 64

static int vmsplice_all(int pipe, struct iovec *parts, size_t count)
{
    while (count > 0) {
        ssize_t sent = TEMP_FAILURE_RETRY(vmsplice(pipe, parts, count, 0));

        TRY(sent);
        for (; count > 0 && (size_t)sent >= parts->iov_len; parts++, count--)
            sent -= (ssize_t)parts->iov_len;
        if (count > 0)
            *parts = (struct iovec){(char *)parts->iov_base + sent, parts->iov_len - (size_t)sent};
    }
    return 0;
}

static int send_all(int pipe, const struct layer_index *index, const uint8_t *image)
{
    struct iovec parts[BATCH];
    size_t count = 0;

    TRY(io_write(pipe, &(uint64_t){index->count}, sizeof(uint64_t)));
    TRY(io_write(pipe, index->runs, index->count * sizeof *index->runs));
    for (size_t i = 0; i < index->count; i++) {
        const struct layer_run *run = &index->runs[i];

        if (run->kind == RUN_DATA)
            parts[count++] =
                (struct iovec){(void *)(image + run->first * PAGE_BYTES), run->count * PAGE_BYTES};
        if (count == BATCH) {
            TRY(vmsplice_all(pipe, parts, count));
            count = 0;
        }
    }
    return vmsplice_all(pipe, parts, count);
}

int stream_send(int pipe, const struct layer_index *index, const uint8_t *image, struct error *err)
{
    return send_all(pipe, index, image) < 0 ? error_errno(err, "cannot send the layer") : 0;
}

struct source {
    int pipe; /* non-blocking */
    uint64_t timeout_ms;
};

/* Checks the result of a read or a splice, and returns the number of bytes that arrived. If none
 * were ready, it waits until the pipe is readable and returns 0. */
static ssize_t check_received(const struct source *source, ssize_t count, struct error *err)
{
    if (count == 0)
        return error_set(err, EPROTO, "the layer's stream ends too soon");
    if (count < 0 && errno != EAGAIN && errno != EINTR)
        return error_errno(err, "cannot write the layer");
    if (count < 0 && io_wait(source->pipe, POLLIN, deadline_in_ms(source->timeout_ms)) < 0)
        return error_set(err, ETIMEDOUT, "the layer's stream has stalled");
    return MAX(count, 0);
}

static int take(const struct source *source, void *buffer, size_t size, struct error *err)
{
    for (ssize_t done = 0, count; (size_t)done < size; done += count)
        TRY(count = check_received(
                source, read(source->pipe, (char *)buffer + done, size - (size_t)done), err));
    return 0;
}

static int take_index(const struct source *source, struct layer_index *index, struct error *err)
{
    uint64_t count;

    TRY(take(source, &count, sizeof count, err));
    if (count > MIN(LAYER_RUNS_MAX, index->size / PAGE_BYTES))
        return error_set(err, EPROTO, "the layer's stream has too many runs");
    if (!(index->runs = calloc(MAX(count, 1), sizeof *index->runs)))
        return error_errno(err, "cannot hold the layer's index");
    index->count = count;
    TRY(take(source, index->runs, count * sizeof *index->runs, err));
    return layer_index_is_sound(index) ? 0
                                       : error_set(err, EPROTO, "the layer's stream has bad runs");
}

static int take_pages(const struct source *source, int layer, uint64_t first, uint64_t end,
                      struct error *err)
{
    for (off_t at = (off_t)(first * PAGE_BYTES); (uint64_t)at < end * PAGE_BYTES;)
        TRY(check_received(
            source, splice(source->pipe, NULL, layer, &at, end * PAGE_BYTES - (uint64_t)at, 0),
            err));
    return 0;
}

/* The pipe has room for a piece only if that comes in whole pages. */
static int move_piece(const struct source *source, int pipe, uint64_t pages, struct error *err)
{
    for (ssize_t left = (ssize_t)(pages * PAGE_BYTES), count; left > 0; left -= count) {
        if (io_wait(pipe, POLLOUT, 0) < 0)
            return error_set(err, EPROTO, "the layer's stream is not in whole pages");
        TRY(count = check_received(source, splice(source->pipe, NULL, pipe, NULL, (size_t)left, 0),
                                   err));
    }
    return 0;
}

static int take_piece(const struct source *source, struct deferred_layer *deferred, size_t number,
                      struct error *err)
{
    struct layer_run piece = deferred->pieces.runs[number];
    AUTO_CLOSE int pipe = deferred_add(deferred, number);

    return pipe < 0
               ? take_pages(source, deferred->file, piece.first, piece.first + piece.count, err)
               : move_piece(source, pipe, piece.count, err);
}

/* `deferred` may have no pieces, in which case every page is written. */
static int take_runs(const struct source *source, int layer, const struct layer_index *index,
                     struct deferred_layer *deferred, struct error *err)
{
    const struct layer_index *pieces = &deferred->pieces;
    size_t next = 0;

    for (const struct layer_run *run = index->runs; run < index->runs + index->count; run++) {
        uint64_t done = run->first, end = run->first + (run->kind == RUN_DATA ? run->count : 0);

        for (; next < pieces->count && pieces->runs[next].first < end; next++) {
            TRY(take_pages(source, layer, done, pieces->runs[next].first, err));
            TRY(take_piece(source, deferred, next, err));
            done = pieces->runs[next].first + pieces->runs[next].count;
        }
        TRY(take_pages(source, layer, done, end, err));
    }
    return 0;
}

/* The index is written first. The file then has its full length, so no write has to extend it. */
int stream_receive(int pipe, struct layer_destination destination, uint64_t size,
                   uint64_t timeout_ms, struct error *err)
{
    AUTO(layer_index_free) struct layer_index index = {.size = size};
    struct source source = {pipe, timeout_ms};

    if (fcntl(pipe, F_SETFL, O_NONBLOCK) < 0)
        return error_errno(err, "cannot read the layer's stream");
    TRY(take_index(&source, &index, err));

    int layer = layer_index_data_pages(&index) * PAGE_BYTES < destination.small_below
                    ? destination.small
                    : destination.file;
    TRY(layer_write_index(layer, &index, err));
    if (destination.deferred)
        TRY(deferred_open(destination.deferred, layer, layer == destination.small, &index, err));
    else if (layer == destination.small)
        dense_reserve(layer, &index, DENSE_TIMEOUT_NS);
    TRY(take_runs(&source, layer, &index, destination.deferred ?: &(struct deferred_layer){0},
                  err));
    if (io_wait(pipe, POLLIN, deadline_in_ms(timeout_ms)) < 0 || read(pipe, &(char){0}, 1) != 0)
        return error_set(err, EPROTO, "the layer's stream does not end");
    return 0;
}
