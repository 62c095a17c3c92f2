/* A top's map is a separate file that lists the pages that the top held at the last flush. With it,
 * the top can be turned into a layer after a crash. See docs/formats.md.
 *
 * A bit is written only after its page is durable, and is never cleared. So any mix of old and new
 * sectors that a power cut leaves behind is still a correct map. */
#pragma once

#include <sys/uio.h>

#include "base/bitmap.h"

#define TOP_MAP_VERSION 1

/* The state of a map that is being written. Its bitmap goes to disk in blocks of PAGE_BYTES. */
struct top_map {
    int fd;
    struct bitmap changed; /* blocks that have gained bits since they were last staged */
    struct bitmap pending; /* blocks that are staged and not yet durable */
    struct bitmap staged;  /* the top's page bitmap, as of when each block was staged */
    /* Linux reports lost writes to only one sync, so after a failed sync a later success proves
     * nothing. Once this is set, the map is left as it is and every flush fails. */
    bool sync_failed;
};

/* A zeroed struct is a map that is not open. */
static inline bool top_map_is_open(const struct top_map *map)
{
    return map->changed.words != NULL;
}

/* Writes and syncs a map with no pages in the empty file `fd`. It takes ownership of `fd`, even if
 * it fails. */
int top_map_open(struct top_map *map, int fd, uint64_t image_size, struct error *err);
void top_map_close(struct top_map *map);

/* Records that the top has gained some of the pages in [first, end). */
void top_map_note(struct top_map *map, uint64_t first, uint64_t end);

/* A flush has several steps, so that the caller can do the I/O in its own way. Call top_map_stage,
 * sync the top, write each piece that top_map_next_piece returns, sync the map if there was any
 * piece, and call top_map_settle. After a failed write, the next flush starts again from the first
 * step. After a failed sync, the caller must set `sync_failed`. */
void top_map_stage(struct top_map *map, const struct bitmap *pages);
/* Finds the first staged bytes at or after `*offset` in the map's file. Returns false if none are
 * left. */
bool top_map_next_piece(const struct top_map *map, uint64_t *offset, struct iovec *piece);
void top_map_settle(struct top_map *map);

/* Runs all the steps of a flush with blocking system calls. `pages` lists the pages of `top`. */
int top_map_flush(struct top_map *map, int top, const struct bitmap *pages, struct error *err);

/* Turns a top whose VMM has exited into a durable layer of the pages that its map lists. `top` must
 * be open for reading and writing. Neither file is trusted: a damaged map fails with EBADMSG, and
 * leaves the top as it was. An empty map file lists no pages.
 *
 * It is safe to call this again, and it does not write to a top that already has the right index.
 * Returns 1 if the layer has any pages, and 0 if it has none. */
int top_recover(int top, int map, uint64_t image_size, struct error *err);
