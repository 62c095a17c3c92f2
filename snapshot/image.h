/* A raw image: every byte at its own offset, with no header. */
#pragma once

#include "base/error.h"

/* Writes whole pages into an empty file, and leaves a hole for each page of zeros. */
int image_write_sparse(int fd, const uint8_t *data, uint64_t size, struct error *err);
