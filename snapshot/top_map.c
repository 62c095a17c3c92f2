#include "snapshot/top_map.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>

#include "base/file.h"
#include "base/io.h"
#include "snapshot/layer.h"

#define MAP_MAGIC "DAYFLYMP"
#define BITMAP_OFFSET PAGE_BYTES
#define PAGES_PER_BLOCK (8 * PAGE_BYTES)

struct header {
    char magic[8];
    uint32_t version;
    uint32_t padding;
    uint64_t image_size;
};

static uint64_t bitmap_bytes(const struct bitmap *pages)
{
    return howmany(pages->bits, 64) * sizeof *pages->words;
}

static int start_map(struct top_map *map, int fd, uint64_t image_size, struct error *err)
{
    struct header header = {MAP_MAGIC, TOP_MAP_VERSION, 0, image_size};
    uint64_t pages = howmany(image_size, PAGE_BYTES), length;

    TRY(file_size(fd, &length, err));
    if (length != 0)
        return error_set(err, EEXIST, "it is not empty");
    TRY(bitmap_open(&map->staged, pages, err));
    TRY(bitmap_open(&map->pending, howmany(pages, PAGES_PER_BLOCK), err));
    if (io_pwrite(fd, &header, sizeof header, 0) < 0 || fdatasync(fd) < 0)
        return error_errno(err, "cannot write it");
    return bitmap_open(&map->changed, map->pending.bits, err);
}

int top_map_open(struct top_map *map, int fd, uint64_t image_size, struct error *err)
{
    *map = (struct top_map){.fd = fd};
    if (start_map(map, fd, image_size, err) == 0)
        return 0;
    close(fd);
    top_map_close(map);
    return error_wrap(err, "the map");
}

void top_map_close(struct top_map *map)
{
    if (top_map_is_open(map))
        close(map->fd);
    bitmap_close(&map->changed);
    bitmap_close(&map->pending);
    bitmap_close(&map->staged);
}

void top_map_note(struct top_map *map, uint64_t first, uint64_t end)
{
    bitmap_set(&map->changed, first / PAGES_PER_BLOCK, howmany(end, PAGES_PER_BLOCK));
}

/* Returns the first set bit at or after `bit`, or the bitmap's size if there is none. */
static uint64_t next_set(const struct bitmap *bitmap, uint64_t bit)
{
    if (bit >= bitmap->bits)
        return bitmap->bits;
    return bitmap_test(bitmap, bit) ? bit : bitmap_run_end(bitmap, bit, bitmap->bits);
}

void top_map_stage(struct top_map *map, const struct bitmap *pages)
{
    struct bitmap *changed = &map->changed;

    for (uint64_t block = 0; (block = next_set(changed, block)) < changed->bits; block++) {
        uint64_t start = block * PAGE_BYTES;

        memcpy((uint8_t *)map->staged.words + start, (const uint8_t *)pages->words + start,
               MIN(PAGE_BYTES, bitmap_bytes(pages) - start));
    }
    bitmap_merge(&map->pending, changed);
    bitmap_clear(changed, 0, changed->bits);
}

bool top_map_next_piece(const struct top_map *map, uint64_t *offset, struct iovec *piece)
{
    const struct bitmap *pending = &map->pending;
    uint64_t start = MAX(*offset, BITMAP_OFFSET) - BITMAP_OFFSET;
    uint64_t size = bitmap_bytes(&map->staged);
    uint64_t block = next_set(pending, start / PAGE_BYTES);

    if (start >= size || block == pending->bits)
        return false;
    start = MAX(start, block * PAGE_BYTES);

    uint64_t end = MIN(size, bitmap_run_end(pending, block, pending->bits) * PAGE_BYTES);
    *piece = (struct iovec){(uint8_t *)map->staged.words + start, end - start};
    *offset = BITMAP_OFFSET + start;
    return true;
}

void top_map_settle(struct top_map *map)
{
    bitmap_clear(&map->pending, 0, map->pending.bits);
}

int top_map_flush(struct top_map *map, int top, const struct bitmap *pages, struct error *err)
{
    uint64_t offset = 0;

    if (map->sync_failed)
        return error_set(err, EIO, "the host's disk has failed to store some of the top");
    top_map_stage(map, pages);
    if ((map->sync_failed = fdatasync(top) < 0))
        return error_errno(err, "cannot store the top");
    for (struct iovec piece; top_map_next_piece(map, &offset, &piece); offset += piece.iov_len) {
        if (io_pwrite(map->fd, piece.iov_base, piece.iov_len, offset) < 0)
            return error_errno(err, "cannot write the top's map");
    }
    if (offset > 0 && (map->sync_failed = fdatasync(map->fd) < 0))
        return error_errno(err, "cannot store the top's map");
    top_map_settle(map);
    return 0;
}

static int check_header(const struct header *header, uint64_t image_size, struct error *err)
{
    if (memcmp(header->magic, MAP_MAGIC, sizeof header->magic) != 0 || header->version == 0)
        return error_set(err, EBADMSG, "it is not a Dayfly map, or it is cut short");
    if (header->version > TOP_MAP_VERSION)
        return error_set(err, EBADMSG, "it has version %u, newer than this build's %d",
                         header->version, TOP_MAP_VERSION);
    if (header->image_size != image_size)
        return error_set(err, EBADMSG, "it belongs to an image of %" PRIu64 " bytes, not %" PRIu64,
                         header->image_size, image_size);
    return 0;
}

/* The file ends after the last block that was ever written. The bits past its end are 0. */
static int read_map(int map, uint64_t image_size, struct bitmap *pages, struct error *err)
{
    struct header header = {0};
    uint64_t length;

    TRY(file_size(map, &length, err));
    if (io_pread(map, &header, MIN(length, sizeof header), 0) < 0)
        return error_errno(err, "cannot read it");
    /* A power cut during top_map_open can extend the file but leave the header as zeros. */
    if (length <= sizeof header && memcmp(&header, &(struct header){0}, sizeof header) == 0)
        return 0;
    TRY(check_header(&header, image_size, err));
    if (length > BITMAP_OFFSET + bitmap_bytes(pages))
        return error_set(err, EBADMSG, "it is corrupt: it is too long for its image");
    if (length > BITMAP_OFFSET &&
        io_pread(map, pages->words, length - BITMAP_OFFSET, BITMAP_OFFSET) < 0)
        return error_errno(err, "cannot read it");
    return 0;
}

static bool has_index(int top, const struct layer_index *wanted)
{
    AUTO(layer_index_free) struct layer_index found = {0};

    return layer_read_index(top, &found, &(struct error){0}) == 0 && found.size == wanted->size &&
           found.count == wanted->count &&
           (found.count == 0 ||
            memcmp(found.runs, wanted->runs, found.count * sizeof *found.runs) == 0);
}

/* The map decides which pages the layer has. An index that is already in the top can be older than
 * the map, because a guest may keep running after a save. */
int top_recover(int top, int map, uint64_t image_size, struct error *err)
{
    AUTO(layer_index_free) struct layer_index index = {0};
    AUTO(bitmap_close) struct bitmap pages = {0};

    if (image_size > LAYER_SIZE_MAX)
        return error_set(err, EFBIG, "a disk has at most %" PRIu64 " GiB", LAYER_SIZE_MAX / GIB);
    TRY(bitmap_open(&pages, howmany(image_size, PAGE_BYTES), err));
    if (read_map(map, image_size, &pages, err) < 0)
        return error_wrap(err, "the top's map");
    TRY(layer_index_from_pages(&index, image_size, &pages, err));

    /* After a kill, the map's newest bits may exist only in the host's page cache. Sync them before
     * they go into the index, or a second recovery could produce a different disk. */
    if (fdatasync(map) < 0)
        return error_errno(err, "cannot store the top's map");
    if (!has_index(top, &index))
        TRY(layer_write_index(top, &index, err));
    if (fsync(top) < 0)
        return error_errno(err, "cannot store the layer");
    return index.count > 0;
}
