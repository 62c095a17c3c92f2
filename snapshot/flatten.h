/* Making one layer of several. */
#pragma once

#include "base/error.h"

/* Makes the empty file `merged` a layer that can take the place of `layers`, lowest first, of an
 * image of `size` bytes. Pages are shared by reflink where the file system has it. */
int layers_flatten(const int *layers, size_t count, uint64_t size, int merged, struct error *err);
