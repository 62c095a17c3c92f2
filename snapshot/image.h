/* A raw image: every byte at its own offset, with no header. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* `page` must be aligned to 8 bytes. */
bool page_is_zero(const uint8_t *page);

/* Writes whole pages into an empty file, and leaves a hole for each page of zeros. */
int image_write_sparse(int fd, const uint8_t *data, uint64_t size, struct error *err);

typedef int page_fn(void *context, const uint8_t *page, uint64_t offset, struct error *err);

/* Visits each page that is not all zeros, in order. The last is filled up with zeros. */
int image_visit_pages(int fd, uint64_t size, page_fn *visit, void *context, struct error *err);
