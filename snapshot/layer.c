#include "snapshot/layer.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "base/file.h"
#include "base/io.h"

#define LAYER_MAGIC "DAYFLYLY"

struct footer {
    uint64_t size;
    uint64_t checksum; /* the hash of the runs, seeded with `size` */
    uint32_t run_count;
    uint32_t version;
    char magic[8];
};

static uint64_t checksum(const struct layer_index *index)
{
    return XXH3_64bits_withSeed(index->runs, index->count * sizeof *index->runs, index->size);
}

int layer_index_append(struct layer_index *index, uint64_t first, uint64_t count,
                       enum run_kind kind, struct error *err)
{
    if (index->count > 0) {
        struct layer_run *last = &index->runs[index->count - 1];

        if (last->kind == kind && last->first + last->count == first) {
            last->count += (uint32_t)count;
            return 0;
        }
    }
    if (index->count == LAYER_RUNS_MAX)
        return error_set(err, E2BIG, "the layer has too many separate runs of pages");

    /* The array is full whenever its length is a power of two. */
    if (powerof2(index->count)) {
        void *grown = reallocarray(index->runs, MAX(1, 2 * index->count), sizeof *index->runs);

        if (!grown)
            return error_errno(err, "cannot grow a layer's index");
        index->runs = grown;
    }
    index->runs[index->count++] = (struct layer_run){first, (uint32_t)count, kind};
    return 0;
}

int layer_index_from_pages(struct layer_index *index, uint64_t size, const struct bitmap *pages,
                           struct error *err)
{
    *index = (struct layer_index){.size = size};
    for (uint64_t page = 0, end; page < pages->bits; page = end) {
        end = bitmap_run_end(pages, page, pages->bits);
        if (bitmap_test(pages, page))
            TRY(layer_index_append(index, page, end - page, RUN_DATA, err));
    }
    return 0;
}

void layer_index_free(struct layer_index *index)
{
    free(index->runs);
    *index = (struct layer_index){0};
}

static int read_footer(int fd, struct footer *footer, struct error *err)
{
    uint64_t length;

    TRY(file_size(fd, &length, err));
    if (length >= sizeof *footer &&
        io_pread(fd, footer, sizeof *footer, length - sizeof *footer) < 0)
        return error_errno(err, "cannot read it");
    if (length < sizeof *footer || memcmp(footer->magic, LAYER_MAGIC, sizeof footer->magic) != 0)
        return error_set(err, EBADMSG, "it is not a Dayfly layer, or it is cut short");
    if (footer->version > LAYER_VERSION)
        return error_set(err, EBADMSG, "it has version %u, newer than this build's %d",
                         footer->version, LAYER_VERSION);
    if (footer->size > LAYER_SIZE_MAX || footer->run_count > LAYER_RUNS_MAX)
        return error_set(err, EBADMSG, "it is corrupt: a layer has at most %d runs and %d TiB",
                         (int)LAYER_RUNS_MAX, (int)(LAYER_SIZE_MAX / GIB / KIB));
    if (footer->version == 0 || length != ALIGN_UP(footer->size, PAGE_BYTES) +
                                              footer->run_count * sizeof(struct layer_run) +
                                              sizeof *footer)
        return error_set(err, EBADMSG, "it is corrupt: its length does not fit its index");
    return 0;
}

bool layer_index_is_sound(const struct layer_index *index)
{
    uint64_t pages = howmany(index->size, PAGE_BYTES);
    uint64_t next = 0;

    for (size_t i = 0; i < index->count; i++) {
        const struct layer_run *run = &index->runs[i];

        if ((run->kind != RUN_DATA && run->kind != RUN_ZERO) || run->count == 0 ||
            run->first < next || run->first >= pages || run->count > pages - run->first)
            return false;
        next = run->first + run->count;
    }
    return true;
}

static int compare_page_to_run(const void *page, const void *run)
{
    const struct layer_run *pages = run;
    uint64_t wanted = *(const uint64_t *)page;

    return wanted < pages->first ? -1 : wanted >= pages->first + pages->count;
}

const struct layer_run *layer_index_find(const struct layer_index *index, uint64_t page)
{
    return index->count == 0 ? NULL
                             : bsearch(&page, index->runs, index->count, sizeof *index->runs,
                                       compare_page_to_run);
}

uint64_t layer_index_data_pages(const struct layer_index *index)
{
    uint64_t pages = 0;

    for (size_t i = 0; i < index->count; i++)
        pages += index->runs[i].kind == RUN_DATA ? index->runs[i].count : 0;
    return pages;
}

int layer_read_index(int fd, struct layer_index *index, struct error *err)
{
    struct footer footer;

    TRY(read_footer(fd, &footer, err));

    size_t bytes = footer.run_count * sizeof *index->runs;
    *index = (struct layer_index){footer.size, malloc(MAX(bytes, 1)), footer.run_count};
    if (!index->runs || io_pread(fd, index->runs, bytes, ALIGN_UP(footer.size, PAGE_BYTES)) < 0)
        return error_errno(err, "cannot read its index");
    if (checksum(index) != footer.checksum || !layer_index_is_sound(index))
        return error_set(err, EBADMSG, "it is corrupt: its index is damaged");
    return 0;
}

int layer_write_index(int fd, const struct layer_index *index, struct error *err)
{
    struct footer footer = {index->size, checksum(index), (uint32_t)index->count, LAYER_VERSION,
                            LAYER_MAGIC};
    uint64_t start = ALIGN_UP(index->size, PAGE_BYTES);
    size_t bytes = index->count * sizeof *index->runs;

    if (io_pwrite(fd, index->runs, bytes, start) < 0 ||
        io_pwrite(fd, &footer, sizeof footer, start + bytes) < 0 ||
        ftruncate(fd, (off_t)(start + bytes + sizeof footer)) < 0)
        return error_errno(err, "cannot write the layer's index");
    return 0;
}
