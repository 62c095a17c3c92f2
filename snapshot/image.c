#include "snapshot/image.h"

#include <string.h>

#include "base/file.h"
#include "base/io.h"

#define PIECE_SIZE (256 * KIB)

bool page_is_zero(const uint8_t *page)
{
    const uint64_t *words = (const uint64_t *)page;

    for (size_t i = 0; i < PAGE_BYTES / sizeof *words; i += 8) {
        if (words[i] | words[i + 1] | words[i + 2] | words[i + 3] | words[i + 4] | words[i + 5] |
            words[i + 6] | words[i + 7])
            return false;
    }
    return true;
}

int image_write_sparse(int fd, const uint8_t *data, uint64_t size, struct error *err)
{
    if (ftruncate(fd, (off_t)size) < 0)
        return error_errno(err, "cannot size the image");
    for (uint64_t start = 0, end; start < size; start = end + PAGE_BYTES) {
        for (end = start; end < size && !page_is_zero(data + end);)
            end += PAGE_BYTES;
        if (io_pwrite(fd, data + start, end - start, start) < 0)
            return error_errno(err, "cannot write the image");
    }
    return 0;
}

int image_visit_pages(int fd, uint64_t size, page_fn *visit, void *context, struct error *err)
{
    AUTO_FREE uint8_t *piece = malloc(PIECE_SIZE);

    for (uint64_t at = 0, hole = 0; at < hole || file_find_data(fd, size, &at, &hole);) {
        at = ALIGN_DOWN(at, PAGE_BYTES);

        uint64_t end = MIN(ALIGN_UP(hole, PAGE_BYTES), at + PIECE_SIZE);
        size_t length = MIN(end, size) - at;
        if (!piece || io_pread(fd, piece, length, at) < 0)
            return error_errno(err, "cannot read it");
        memset(piece + length, 0, end - at - length);
        for (const uint8_t *page = piece; at < end; at += PAGE_BYTES, page += PAGE_BYTES) {
            if (!page_is_zero(page))
                TRY(visit(context, page, at, err));
        }
    }
    return 0;
}
