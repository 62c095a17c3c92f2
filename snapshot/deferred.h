/* Lets a fork's children start before their layer is complete.
 *
 * The receiver of a layer's stream can defer the layer's pieces, which are the long parts of its
 * data runs. It moves each piece into a pipe of its own, which holds the sender's pages without
 * copying them, and keeps them even if the sender dies. It writes the pieces into the layer later,
 * and first those that a reader asks for.
 *
 * A reader has a SOCK_SEQPACKET connection to that writer. It sends the 8-byte number of a piece,
 * and gets the number back once the piece is in the layer. It gets DEFERRED_ALL when the whole
 * layer is complete. If the connection ends before that, the layer never will be. */
#pragma once

#include "snapshot/layer.h"

#define DEFERRED_ALL UINT64_MAX
/* A shorter piece is quicker to write than to defer. */
#define PIECE_PAGES_MIN 32
/* Each piece costs the writer a descriptor, and a reader a mapping. */
#define PIECES_MAX 8192

/* Lists a layer's pieces, in the order of their numbers. A piece lies in one data run, and is
 * either a whole block or part of one. */
int deferred_list_pieces(const struct layer_index *layer, struct layer_index *pieces,
                         struct error *err);

/* A zeroed struct holds no pieces. */
struct deferred_layer {
    int file;       /* borrowed */
    bool in_memory; /* the file is a memfd */
    struct layer_index pieces;
    int *pipes;        /* for each piece, the pipe that holds it, or -1 */
    uint64_t reserved; /* the pieces below this page have their space */
    size_t left;       /* how many pieces are in pipes */
    size_t next;       /* no piece before this one is */
};

int deferred_open(struct deferred_layer *layer, int file, bool in_memory,
                  const struct layer_index *index, struct error *err);
void deferred_close(struct deferred_layer *layer);

/* Makes the pipe for a piece, and returns the end to fill it through. Add the pieces in order. It
 * also reserves the piece's space, so that a full disk cannot fail the write later. Returns -1 if
 * either fails, in which case the piece must be written at once. */
int deferred_add(struct deferred_layer *layer, size_t piece);

/* Writes a piece into the file. It does nothing if no such piece is waiting. */
int deferred_write(struct deferred_layer *layer, uint64_t piece, struct error *err);

/* Writes the first piece that is waiting, if there is one. */
int deferred_write_next(struct deferred_layer *layer, struct error *err);
