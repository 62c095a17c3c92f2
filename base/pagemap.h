/* Asks the kernel which pages of a process are its own, and not a file's. Linux 6.7 added the
 * PAGEMAP_SCAN ioctl that this needs. */
#pragma once

#include <sys/ioctl.h>

#include "base/bitmap.h"

/* The kernel's struct pm_scan_arg, which older headers lack. */
struct pagemap_request {
    uint64_t size, flags, start, end, stopped_at, regions, region_count, pages_max;
    uint64_t inverted, all_of, any_of, returned; /* sets of categories */
};

#define PAGEMAP_SCAN_REQUEST _IOWR('f', 16, struct pagemap_request)

/* Opens the calling process's pagemap, at `path` relative to `dir`. Returns -1 if that fails, or if
 * the kernel cannot scan it. */
int pagemap_open(int dir, const char *path);

/* Sets a bit for each page from `start` on that the process has written since it was mapped. The
 * range must be mapped privately. The result can include more: all of a huge page, and anonymous
 * pages that were only read. */
int pagemap_find_written(int pagemap, const void *start, struct bitmap *pages, struct error *err);
