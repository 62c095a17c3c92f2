/* A raw image: every byte at its own offset, with no header. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

/* `page` must be aligned to 8 bytes. */
bool page_is_zero(const uint8_t *page);

/* Writes whole pages into an empty file, and leaves a hole for each page of zeros. */
int image_write_sparse(int fd, const uint8_t *data, uint64_t size, struct error *err);
