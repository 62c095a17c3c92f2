#include "base/pagemap.h"

#include <errno.h>
#include <fcntl.h>

#define REGIONS_AT_ONCE 512

enum category {
    IS_FILE = 1 << 2,
    IS_PRESENT = 1 << 3,
    IS_SWAPPED = 1 << 4,
};

struct region {
    uint64_t start, end, categories;
};

int pagemap_open(int dir, const char *path)
{
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_CLOEXEC);
    struct pagemap_request nothing = {sizeof nothing};

    return fd < 0 || ioctl(fd, PAGEMAP_SCAN_REQUEST, &nothing) < 0 ? -1 : fd_take(&fd);
}

/* A scan stops early only when its buffer is full. The next one starts after its last region. */
int pagemap_find_written(int pagemap, const void *start, struct bitmap *pages, struct error *err)
{
    struct region regions[REGIONS_AT_ONCE];
    uint64_t base = (uintptr_t)start;
    struct pagemap_request request = {
        .size = sizeof request,
        .start = base,
        .end = base + pages->bits * PAGE_BYTES,
        .regions = (uintptr_t)regions,
        .region_count = ARRAY_LEN(regions),
        .inverted = IS_FILE,
        .all_of = IS_FILE,
        .any_of = IS_PRESENT | IS_SWAPPED,
    };

    for (int count = REGIONS_AT_ONCE; count == REGIONS_AT_ONCE && request.start < request.end;) {
        if ((count = ioctl(pagemap, PAGEMAP_SCAN_REQUEST, &request)) < 0)
            return error_errno(err, "cannot scan the page tables");
        for (int i = 0; i < count; i++) {
            bitmap_set(pages, (regions[i].start - base) / PAGE_BYTES,
                       (regions[i].end - base) / PAGE_BYTES);
            request.start = regions[i].end;
        }
    }
    return 0;
}
