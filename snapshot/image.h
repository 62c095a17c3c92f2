/* Reads and writes raw images, which have no header and store every byte at its own offset. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* `page` must be aligned to 8 bytes. */
bool page_is_zero(const uint8_t *page);

/* Writes whole pages into an empty file, and leaves a hole for each page of zeros. */
int image_write_sparse(int fd, const uint8_t *data, uint64_t size, struct error *err);

typedef int page_fn(void *context, const uint8_t *page, uint64_t offset, struct error *err);

/* Calls `visit` for each non-zero page, in order. A partial last page is padded with zeros. */
int image_visit_pages(int fd, uint64_t size, page_fn *visit, void *context, struct error *err);
