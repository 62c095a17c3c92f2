/* A top's map: a separate file that says which pages the top held at the last flush, so that the
 * top can be made a layer after a crash. See docs/formats.md.
 *
 * A bit is written only after its page is durable, and is never cleared. So every mix of old and
 * new sectors that a power cut can leave is a correct map. */
#pragma once

#include <sys/uio.h>

#include "base/bitmap.h"

#define TOP_MAP_VERSION 1

/* The writer's side. The file's bitmap is written in blocks of PAGE_BYTES. */
struct top_map {
    int fd;
    struct bitmap changed; /* blocks that have gained bits since they were last staged */
    struct bitmap pending; /* blocks that are staged and not yet durable */
    struct bitmap staged;  /* the top's pages, as they were when each block was staged */
    /* Linux reports lost writes to one sync only, so after a failed one no later sync proves
     * anything. The map then stays as it is, and every flush fails. */
    bool sync_failed;
};

/* A zeroed struct is a map that is not open. */
static inline bool top_map_is_open(const struct top_map *map)
{
    return map->changed.words != NULL;
}

/* Starts a durable map of no pages in the empty file `fd`, which it takes over even if it fails. */
int top_map_open(struct top_map *map, int fd, uint64_t image_size, struct error *err);
void top_map_close(struct top_map *map);

/* Notes that the top has gained some of the pages in [first, end). */
void top_map_note(struct top_map *map, uint64_t first, uint64_t end);

/* A flush has these steps, so that the caller can do the I/O in its own way: top_map_stage, sync
 * the top, write each piece that top_map_next_piece gives, sync the map if there was a piece, and
 * top_map_settle. After a failed write, the next flush starts again from the first step. After a
 * failed sync, set `sync_failed`. */
void top_map_stage(struct top_map *map, const struct bitmap *pages);
/* Finds the first staged bytes at or after `*offset` in the file. False if none are left. */
bool top_map_next_piece(const struct top_map *map, uint64_t *offset, struct iovec *piece);
void top_map_settle(struct top_map *map);

/* Does a whole flush of `top`, which holds `pages`, with plain system calls. */
int top_map_flush(struct top_map *map, int top, const struct bitmap *pages, struct error *err);

/* Turns a top whose VMM has gone into a durable layer of the pages that its map lists. `top` must
 * be open for reading and writing. Neither file is trusted: a damaged map fails with EBADMSG, and
 * leaves the top as it was. A map of zero bytes lists no pages. It is safe to call again, and does
 * not write to a top that already has the right index.
 * Returns 1 if the layer has any pages, and 0 if it has none. */
int top_recover(int top, int map, uint64_t image_size, struct error *err);
