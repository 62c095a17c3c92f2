#include "snapshot/deferred.h"

#include <errno.h>
#include <fcntl.h>

#include "snapshot/dense.h"

/* The writer needs descriptors for its readers too. */
#define SPARE_DESCRIPTORS 512
/* A guest allocates next from the blocks that it has only partly filled, so a child soon asks for
 * some pieces there. Those are kept small. */
#define SMALL_PIECE_PAGES (BLOCK_PAGES / 4)

int deferred_list_pieces(const struct layer_index *layer, struct layer_index *pieces,
                         struct error *err)
{
    size_t room = MIN(layer_index_data_pages(layer) / PIECE_PAGES_MIN, PIECES_MAX);

    *pieces =
        (struct layer_index){layer->size, reallocarray(NULL, MAX(room, 1), sizeof *pieces->runs)};
    if (!pieces->runs)
        return error_errno(err, "cannot list the layer's pieces");
    for (const struct layer_run *run = layer->runs; run < layer->runs + layer->count; run++) {
        uint64_t end = run->first + (run->kind == RUN_DATA ? run->count : 0);

        for (uint64_t page = run->first, stop; page < end && pieces->count < room; page = stop) {
            bool is_block = page % BLOCK_PAGES == 0 && end - page >= BLOCK_PAGES;

            stop = MIN(end, ALIGN_UP(page + 1, is_block ? BLOCK_PAGES : SMALL_PIECE_PAGES));
            if (stop - page >= PIECE_PAGES_MIN)
                pieces->runs[pieces->count++] =
                    (struct layer_run){page, (uint32_t)(stop - page), RUN_DATA};
        }
    }
    return 0;
}

int deferred_open(struct deferred_layer *layer, int file, bool in_memory,
                  const struct layer_index *index, struct error *err)
{
    *layer = (struct deferred_layer){file, in_memory};
    TRY(deferred_list_pieces(index, &layer->pieces, err));
    if (!(layer->pipes = calloc(MAX(layer->pieces.count, 1), sizeof *layer->pipes)))
        return error_errno(err, "cannot list the layer's pieces");
    for (size_t i = 0; i < layer->pieces.count; i++)
        layer->pipes[i] = -1;
    return 0;
}

void deferred_close(struct deferred_layer *layer)
{
    for (size_t i = 0; layer->pipes && i < layer->pieces.count; i++)
        fd_close(&layer->pipes[i]);
    free(layer->pipes);
    layer_index_free(&layer->pieces);
    *layer = (struct deferred_layer){0};
}

/* Reserves the space of a piece, together with the pieces that follow it without a gap. */
static int reserve(struct deferred_layer *layer, size_t piece)
{
    const struct layer_run *runs = layer->pieces.runs;
    uint64_t first = runs[piece].first, end = first;

    if (layer->in_memory || first < layer->reserved)
        return 0;
    for (; piece < layer->pieces.count && runs[piece].first == end; piece++)
        end += runs[piece].count;
    TRY(fallocate(layer->file, 0, (off_t)(first * PAGE_BYTES),
                  (off_t)((end - first) * PAGE_BYTES)));
    layer->reserved = end;
    return 0;
}

int deferred_add(struct deferred_layer *layer, size_t piece)
{
    int ends[2];

    TRY(reserve(layer, piece));
    TRY(pipe2(ends, O_CLOEXEC | O_NONBLOCK));

    AUTO_CLOSE int outlet = ends[0];
    AUTO_CLOSE int inlet = ends[1];
    if (inlet >= sysconf(_SC_OPEN_MAX) - SPARE_DESCRIPTORS ||
        fcntl(inlet, F_SETPIPE_SZ, layer->pieces.runs[piece].count * PAGE_BYTES) < 0)
        return -1;
    layer->pipes[piece] = fd_take(&outlet);
    layer->left++;
    return fd_take(&inlet);
}

int deferred_write(struct deferred_layer *layer, uint64_t piece, struct error *err)
{
    if (piece >= layer->pieces.count || layer->pipes[piece] < 0)
        return 0;

    struct layer_run run = layer->pieces.runs[piece];
    off_t end = (off_t)((run.first + run.count) * PAGE_BYTES);
    /* Other pages of a block may already be written and in use, so only a whole block is collapsed.
     */
    if (layer->in_memory && run.count == BLOCK_PAGES)
        dense_reserve(layer->file, &(struct layer_index){layer->pieces.size, &run, 1}, NEVER);
    for (off_t at = (off_t)(run.first * PAGE_BYTES); at < end;) {
        errno = ENODATA;
        if (splice(layer->pipes[piece], NULL, layer->file, &at, (size_t)(end - at), 0) <= 0)
            return error_errno(err, "cannot write the layer");
    }
    fd_close(&layer->pipes[piece]);
    layer->left--;
    return 0;
}

int deferred_write_next(struct deferred_layer *layer, struct error *err)
{
    while (layer->next < layer->pieces.count && layer->pipes[layer->next] < 0)
        layer->next++;
    return deferred_write(layer, layer->next, err);
}
