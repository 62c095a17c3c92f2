#include "snapshot/stack.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"
#include "base/io.h"
#include "snapshot/layer.h"

static int cover(struct stack *stack, struct error *err)
{
    if (stack->size > LAYER_SIZE_MAX)
        return error_set(err, EFBIG, "it is larger than %" PRIu64 " GiB", LAYER_SIZE_MAX / GIB);

    stack->extents = malloc(sizeof *stack->extents);
    if (!stack->extents)
        return error_errno(err, "cannot index it");
    stack->extents[stack->extent_count++] = (struct extent){0, stack->size, 0};
    return 0;
}

/* Orchestrators use /dev/null as a placeholder for a drive whose real file they swap in later. */
static bool is_dev_null(int fd)
{
    struct stat info;

    return fstat(fd, &info) == 0 && S_ISCHR(info.st_mode) && info.st_rdev == makedev(1, 3);
}

int stack_open(struct stack *stack, int fd, struct error *err)
{
    *stack = (struct stack){.files = {fd}, .file_count = 1};
    if (file_size(fd, &stack->size, err) < 0 && !is_dev_null(fd))
        return -1;
    return cover(stack, err);
}

int stack_open_blank(struct stack *stack, uint64_t size, struct error *err)
{
    *stack = (struct stack){.size = size, .files = {-1}, .file_count = 1};
    return cover(stack, err);
}

static struct extent locate_frozen(const struct stack *stack, uint64_t start, uint64_t end)
{
    size_t low = 0;

    for (size_t high = stack->extent_count - 1; low < high;) {
        size_t middle = low + (high - low) / 2;

        if (stack->extents[middle].end <= start)
            low = middle + 1;
        else
            high = middle;
    }
    return (struct extent){start, MIN(end, stack->extents[low].end), stack->extents[low].file};
}

/* Copies the stack's current extents from `start` to `end` into `out`. Returns the new end. */
static struct extent *keep_below(const struct stack *stack, uint64_t start, uint64_t end,
                                 struct extent *out)
{
    while (start < end) {
        *out = locate_frozen(stack, start, end);
        start = out++->end;
    }
    return out;
}

static int overlay(struct stack *stack, const struct layer_index *index, int file,
                   struct error *err)
{
    if (index->count == 0)
        return 0;

    /* Each run adds one extent, and splits at most one existing extent in two. */
    struct extent *merged = calloc(stack->extent_count + 2 * index->count, sizeof *merged);
    struct extent *out = merged;
    uint64_t done = 0;

    if (!merged)
        return error_errno(err, "cannot index it");
    for (size_t i = 0; i < index->count; i++) {
        const struct layer_run *run = &index->runs[i];
        uint64_t start = run->first * PAGE_BYTES;

        out = keep_below(stack, done, start, out);
        done = MIN(stack->size, start + run->count * PAGE_BYTES);
        *out++ = (struct extent){start, done, run->kind == RUN_DATA ? file : STACK_ZEROS};
    }
    out = keep_below(stack, done, stack->size, out);

    free(stack->extents);
    stack->extents = merged;
    stack->extent_count = (size_t)(out - merged);
    return 0;
}

static int read_index(const struct stack *stack, int fd, struct layer_index *index,
                      struct error *err)
{
    TRY(layer_read_index(fd, index, err));
    if (index->size != stack->size)
        return error_set(err, EBADMSG, "it belongs to an image of %" PRIu64 " bytes, not %" PRIu64,
                         index->size, stack->size);
    return 0;
}

static int refuse_depth(struct error *err)
{
    return error_set(err, E2BIG, "a stack has at most %d layers", STACK_LAYERS_MAX);
}

int stack_add_layer(struct stack *stack, int fd, struct error *err)
{
    AUTO(layer_index_free) struct layer_index index = {0};

    if (stack->file_count > STACK_LAYERS_MAX) {
        close(fd);
        return refuse_depth(err);
    }
    stack->files[stack->file_count++] = fd;
    TRY(read_index(stack, fd, &index, err));
    return overlay(stack, &index, (int)stack->file_count - 1, err);
}

static int open_top(const struct stack *stack, int fd, struct bitmap *pages, struct error *err)
{
    uint64_t length;

    TRY(file_size(fd, &length, err));
    if (length != 0) {
        error_record(err, EEXIST, "it is not empty");
        return error_hint(err, "to go on from it, list it under \"layers\" and name a new top");
    }
    return bitmap_open(pages, howmany(stack->size, PAGE_BYTES), err);
}

int stack_add_top(struct stack *stack, int fd, struct error *err)
{
    stack->files[stack->file_count++] = fd;
    return open_top(stack, fd, &stack->top, err);
}

void stack_close(struct stack *stack)
{
    while (stack->file_count > 0)
        fd_close(&stack->files[--stack->file_count]);
    free(stack->extents);
    bitmap_close(&stack->top);
    top_map_close(&stack->map);
    *stack = (struct stack){0};
}

struct extent stack_locate(const struct stack *stack, uint64_t start, uint64_t end)
{
    if (stack->top.words) {
        uint64_t page = start / PAGE_BYTES;
        uint64_t run_end = bitmap_run_end(&stack->top, page, howmany(end, PAGE_BYTES));

        end = MIN(end, run_end * PAGE_BYTES);
        if (bitmap_test(&stack->top, page))
            return (struct extent){start, end, (int)stack->file_count - 1};
    }
    return locate_frozen(stack, start, end);
}

/* Returns true if a write that starts or ends at `edge` splits a page that the top lacks. */
static bool splits_page(const struct stack *stack, uint64_t edge)
{
    return stack->top.words && edge % PAGE_BYTES != 0 && edge < stack->size &&
           !bitmap_test(&stack->top, edge / PAGE_BYTES);
}

static int copy_page_up(struct stack *stack, uint64_t edge)
{
    uint8_t page[PAGE_BYTES] = {0};
    uint64_t start = ALIGN_DOWN(edge, PAGE_BYTES);
    struct extent below = locate_frozen(stack, start, start + PAGE_BYTES);

    if (below.file != STACK_ZEROS)
        TRY(io_pread(stack->files[below.file], page, below.end - start, start));
    TRY(io_pwrite(stack->files[stack->file_count - 1], page, sizeof page, start));
    stack_commit_write(stack, start, below.end);
    return 0;
}

bool stack_must_copy(const struct stack *stack, uint64_t start, uint64_t end)
{
    return splits_page(stack, start) || splits_page(stack, end);
}

int stack_prepare_write(struct stack *stack, uint64_t start, uint64_t end)
{
    if (splits_page(stack, start))
        TRY(copy_page_up(stack, start));
    return splits_page(stack, end) ? copy_page_up(stack, end) : 0;
}

void stack_commit_write(struct stack *stack, uint64_t start, uint64_t end)
{
    uint64_t first = start / PAGE_BYTES, last = howmany(end, PAGE_BYTES);

    if (!stack->top.words || start == end ||
        (bitmap_test(&stack->top, first) && bitmap_run_end(&stack->top, first, last) == last))
        return;
    bitmap_set(&stack->top, first, last);
    if (top_map_is_open(&stack->map))
        top_map_note(&stack->map, first, last);
}

/* The map records a discard as a write of zeros, so it never has to clear a bit. */
int stack_discard(struct stack *stack, uint64_t start, uint64_t end)
{
    int top = stack->files[stack->file_count - 1];
    struct stat info;

    start = ALIGN_UP(start, PAGE_BYTES);
    end = ALIGN_DOWN(end, PAGE_BYTES);
    if (start >= end)
        return 0;

    /* A read past the end of the file would fail, so extend the file. Extending it to the full size
     * cannot truncate a write that is in flight. */
    TRY(fstat(top, &info));
    if ((uint64_t)info.st_size < end)
        TRY(ftruncate(top, (off_t)stack->size));
    TRY(fallocate(top, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)start,
                  (off_t)(end - start)));
    stack_commit_write(stack, start, end);
    return 0;
}

/* Writes the top's index. If the top has a map, this also flushes both files, so that the map lists
 * the same pages as the index. */
static int write_top_index(struct stack *stack, struct layer_index *index, struct error *err)
{
    int top = stack->files[stack->file_count - 1];

    TRY(layer_index_from_pages(index, stack->size, &stack->top, err));
    TRY(layer_write_index(top, index, err));
    return top_map_is_open(&stack->map) ? top_map_flush(&stack->map, top, &stack->top, err) : 0;
}

int stack_seal_top(struct stack *stack, struct error *err)
{
    AUTO(layer_index_free) struct layer_index index = {0};

    if (!stack->top.words)
        return 0;
    TRY(write_top_index(stack, &index, err));
    if (!top_map_is_open(&stack->map) && fdatasync(stack->files[stack->file_count - 1]) < 0)
        return error_errno(err, "cannot store the layer");
    return 0;
}

static int open_map(const struct stack *stack, int *fd, int top, struct top_map *map,
                    struct error *err)
{
    if (file_is_same(*fd, top) || file_is_same(*fd, stack->files[stack->file_count - 1]))
        return error_set(err, EINVAL, "the map must be a file of its own");
    return top_map_open(map, fd_take(fd), stack->size, err);
}

static void replace_map(struct stack *stack, struct top_map *map)
{
    top_map_close(&stack->map);
    stack->map = *map;
    *map = (struct top_map){0};
}

int stack_set_map(struct stack *stack, int map, struct error *err)
{
    AUTO_CLOSE int file = map;
    AUTO(top_map_close) struct top_map fresh = {0};
    const struct bitmap *pages = &stack->top;
    int top = stack->files[stack->file_count - 1];

    if (!pages->words)
        return error_set(err, EINVAL, "it has no top");
    if (file >= 0) {
        TRY(open_map(stack, &file, top, &fresh, err));
        for (uint64_t page = 0, end; page < pages->bits; page = end) {
            end = bitmap_run_end(pages, page, pages->bits);
            if (bitmap_test(pages, page))
                top_map_note(&fresh, page, end);
        }
        TRY(top_map_flush(&fresh, top, pages, err));
    }
    replace_map(stack, &fresh);
    return 0;
}

int stack_push_top(struct stack *stack, int reader, int top, int map, struct error *err)
{
    AUTO_CLOSE int map_file = map;
    AUTO(top_map_close) struct top_map fresh_map = {0};
    AUTO_CLOSE int frozen = reader;
    AUTO_CLOSE int fresh = top;
    AUTO(layer_index_free) struct layer_index index = {0};
    AUTO(bitmap_close) struct bitmap pages = {0};
    unsigned last = stack->file_count - 1;

    if (!stack->top.words || !file_is_same(frozen, stack->files[last]) ||
        file_is_same(frozen, fresh))
        return error_set(err, EINVAL, "the layer must be the present top, and the top a new file");
    if (stack->file_count == STACK_FILES_MAX)
        return refuse_depth(err);
    if (open_top(stack, fresh, &pages, err) < 0)
        return error_wrap(err, "the new top");
    if (map_file >= 0)
        TRY(open_map(stack, &map_file, fresh, &fresh_map, err));
    TRY(write_top_index(stack, &index, err));
    TRY(overlay(stack, &index, (int)last, err));

    close(stack->files[last]);
    stack->files[last] = fd_take(&frozen);
    stack->files[stack->file_count++] = fd_take(&fresh);
    bitmap_close(&stack->top);
    stack->top = pages;
    pages.words = NULL;
    replace_map(stack, &fresh_map);
    return 0;
}

/* Renumbers the extents' files after a merge, and joins neighbours that now share a file. */
static void merge_extents(struct stack *stack, int lowest, int highest)
{
    size_t kept = 0;

    for (size_t i = 0; i < stack->extent_count; i++) {
        struct extent extent = stack->extents[i];

        if (extent.file > lowest)
            extent.file = MAX(lowest, extent.file - (highest - lowest));
        if (kept > 0 && stack->extents[kept - 1].file == extent.file)
            stack->extents[kept - 1].end = extent.end;
        else
            stack->extents[kept++] = extent;
    }
    stack->extent_count = kept;
}

int stack_merge(struct stack *stack, unsigned first, unsigned count, int merged, struct error *err)
{
    AUTO_CLOSE int owned = merged;
    AUTO(layer_index_free) struct layer_index index = {0};
    unsigned layers = stack->file_count - 1 - (stack->top.words != NULL);

    if (count == 0 || first >= layers || count > layers - first)
        return error_set(err, EINVAL, "the stack has only %u layers", layers);
    TRY(read_index(stack, merged, &index, err));

    int *place = &stack->files[1 + first];
    for (unsigned i = 0; i < count; i++)
        close(place[i]);
    place[0] = fd_take(&owned);
    memmove(place + 1, place + count, (stack->file_count - 1 - first - count) * sizeof *place);
    stack->file_count -= count - 1;
    merge_extents(stack, (int)first + 1, (int)(first + count));
    return 0;
}
