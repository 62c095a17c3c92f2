#include "snapshot/chunks.h"

#include <errno.h>
#include <string.h>

#include "base/io.h"
#include "snapshot/image.h"

#define CHUNKS_MAGIC "DAYFLYCX"
/* An encoded entry holds only a chunk's digest and its page count. */
#define ENTRY_SIZE offsetof(struct chunk, skip)

struct header {
    char magic[8];
    uint32_t version, run_count;
    uint64_t size, chunk_count;
};

/* A position within the runs of data: `skip` pages into run number `run`. */
struct cursor {
    size_t run;
    uint32_t skip;
};

/* Moves the cursor forward by `pages`. Returns false if fewer pages than that are left. */
static bool advance(const struct layer_index *data, struct cursor *cursor, uint32_t pages)
{
    while (pages > 0 && cursor->run < data->count) {
        uint32_t step = MIN(pages, data->runs[cursor->run].count - cursor->skip);

        pages -= step;
        cursor->skip += step;
        if (cursor->skip == data->runs[cursor->run].count)
            *cursor = (struct cursor){cursor->run + 1};
    }
    return pages == 0;
}

/* Counts the data pages from the cursor up to page `end`. It stops early once there are too many
 * for one chunk. */
static uint64_t count_below(const struct layer_index *data, struct cursor from, uint64_t end)
{
    uint64_t pages = 0;

    for (; from.run < data->count && pages <= CHUNK_PAGES_MAX; from.run++, from.skip = 0) {
        const struct layer_run *run = &data->runs[from.run];

        if (run->first + from.skip >= end)
            break;
        pages += MIN(run->first + run->count, end) - run->first - from.skip;
    }
    return pages;
}

/* Returns the end of the block that the next chunk covers. The previous chunk's block ended at
 * `floor`. */
static uint64_t find_block(const struct layer_index *data, struct cursor from, uint64_t floor)
{
    uint64_t page = data->runs[from.run].first + from.skip;
    uint64_t span = CHUNK_PAGES_MAX;

    for (; span * PAGE_BYTES < data->size; span *= 2) {
        uint64_t start = ALIGN_DOWN(page, 2 * span);

        if (start < floor || count_below(data, from, start + 2 * span) > CHUNK_PAGES_MAX)
            break;
    }
    return ALIGN_DOWN(page, span) + span;
}

static int add_page(void *data, const uint8_t *page, uint64_t offset, struct error *err)
{
    (void)page;
    return layer_index_append(data, offset / PAGE_BYTES, 1, RUN_DATA, err);
}

/* Returns the number of chunks, and fills `chunks` unless it is NULL. */
static size_t cut(const struct layer_index *data, struct chunk *chunks)
{
    size_t count = 0;
    uint64_t end = 0;

    for (struct cursor at = {0}; at.run < data->count; count++) {
        end = find_block(data, at, end);

        uint32_t pages = (uint32_t)count_below(data, at, end);
        if (chunks)
            chunks[count] = (struct chunk){.pages = pages, .skip = at.skip, .run = at.run};
        advance(data, &at, pages);
    }
    return count;
}

int chunks_plan(struct chunk_index *index, int fd, struct error *err)
{
    TRY(file_size(fd, &index->data.size, err));
    TRY(image_visit_pages(fd, index->data.size, add_page, &index->data, err));
    index->count = cut(&index->data, NULL);
    if (index->count > CHUNKS_MAX)
        return error_set(err, EFBIG, "it is too large");
    if (!(index->chunks = calloc(MAX(index->count, 1), sizeof *index->chunks)))
        return error_errno(err, "cannot list its chunks");
    cut(&index->data, index->chunks);
    return 0;
}

void chunks_free(struct chunk_index *index)
{
    layer_index_free(&index->data);
    free(index->chunks);
    *index = (struct chunk_index){0};
}

static size_t encoded_size(size_t runs, size_t chunks)
{
    return sizeof(struct header) + runs * sizeof(struct layer_run) + chunks * ENTRY_SIZE;
}

size_t chunks_encoded_max(uint64_t pages)
{
    return encoded_size(MIN(pages, LAYER_RUNS_MAX), MIN(pages, CHUNKS_MAX));
}

int chunks_encode(const struct chunk_index *index, struct blob *encoded, struct error *err)
{
    const struct layer_index *data = &index->data;
    struct header header = {CHUNKS_MAGIC, CHUNKS_VERSION, (uint32_t)data->count, data->size,
                            index->count};

    encoded->size = encoded_size(data->count, index->count);
    if (!(encoded->data = calloc(encoded->size + 1, 1)))
        return error_errno(err, "cannot write an index");

    uint8_t *out = mempcpy(encoded->data, &header, sizeof header);
    if (data->count > 0)
        out = mempcpy(out, data->runs, data->count * sizeof *data->runs);
    for (size_t i = 0; i < index->count; i++)
        out = mempcpy(out, &index->chunks[i], ENTRY_SIZE);
    return 0;
}

/* Decodes the chunk entries. Returns true if the chunks cover the runs' pages exactly. */
static bool read_entries(struct chunk_index *index, const uint8_t *entries)
{
    struct cursor at = {0};

    for (size_t i = 0; i < index->count; i++) {
        struct chunk *chunk = &index->chunks[i];

        *chunk = (struct chunk){.skip = at.skip, .run = at.run};
        memcpy(chunk, entries + i * ENTRY_SIZE, ENTRY_SIZE);
        if (chunk->pages == 0 || chunk->pages > CHUNK_PAGES_MAX ||
            !advance(&index->data, &at, chunk->pages))
            return false;
    }
    return at.run == index->data.count;
}

static bool has_only_data(const struct layer_index *data)
{
    for (size_t i = 0; i < data->count; i++) {
        if (data->runs[i].kind != RUN_DATA)
            return false;
    }
    return true;
}

int chunks_decode(struct chunk_index *index, const void *encoded, size_t size, struct error *err)
{
    struct header header = {0};

    if (size >= sizeof header)
        memcpy(&header, encoded, sizeof header);
    if (memcmp(header.magic, CHUNKS_MAGIC, sizeof header.magic) != 0 || header.version == 0)
        return error_set(err, EBADMSG, "it is not an index of chunks");
    if (header.version > CHUNKS_VERSION)
        return error_set(err, EBADMSG, "it has version %u, newer than this build's %d",
                         header.version, CHUNKS_VERSION);
    if (header.size > LAYER_SIZE_MAX || header.run_count > LAYER_RUNS_MAX ||
        header.chunk_count > CHUNKS_MAX)
        return error_set(err, EBADMSG, "an index has at most %d runs, %d chunks and %d TiB",
                         (int)LAYER_RUNS_MAX, (int)CHUNKS_MAX, (int)(LAYER_SIZE_MAX / GIB / KIB));
    if (size != encoded_size(header.run_count, header.chunk_count))
        return error_set(err, EBADMSG, "its length does not fit its counts");

    const uint8_t *runs = (const uint8_t *)encoded + sizeof header;
    size_t runs_size = header.run_count * sizeof(struct layer_run);
    *index = (struct chunk_index){{header.size, malloc(MAX(runs_size, 1)), header.run_count},
                                  calloc(MAX(header.chunk_count, 1), sizeof *index->chunks),
                                  header.chunk_count};
    if (!index->data.runs || !index->chunks)
        return error_errno(err, "cannot read an index");
    memcpy(index->data.runs, runs, runs_size);
    if (!layer_index_is_sound(&index->data) || !has_only_data(&index->data) ||
        !read_entries(index, runs + runs_size))
        return error_set(err, EBADMSG, "its runs and its chunks do not fit the file");
    return 0;
}

static int move(const struct chunk_index *index, const struct chunk *chunk, int fd, uint8_t *pages,
                bool writes)
{
    const struct layer_run *run = &index->data.runs[chunk->run];

    for (uint32_t left = chunk->pages, skip = chunk->skip; left > 0; run++, skip = 0) {
        uint32_t count = MIN(left, run->count - skip);
        uint64_t offset = (run->first + skip) * PAGE_BYTES;
        size_t size = MIN(count * PAGE_BYTES, index->data.size - offset);

        TRY(writes ? io_pwrite(fd, pages, size, offset) : io_pread(fd, pages, size, offset));
        if (!writes)
            memset(pages + size, 0, count * PAGE_BYTES - size);
        pages += count * PAGE_BYTES;
        left -= count;
    }
    return 0;
}

int chunk_read(const struct chunk_index *index, const struct chunk *chunk, int fd, uint8_t *pages)
{
    return move(index, chunk, fd, pages, false);
}

int chunk_write(const struct chunk_index *index, const struct chunk *chunk, int fd,
                const uint8_t *pages)
{
    return move(index, chunk, fd, (uint8_t *)pages, true);
}
