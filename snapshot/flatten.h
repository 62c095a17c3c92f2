/* Merges several layers into one. */
#pragma once

#include "base/error.h"

/* Writes into the empty file `merged` a layer that can replace all of `layers`. Those are listed
 * lowest first, and belong to an image of `size` bytes. Pages are shared by reflink if the file
 * system supports that. */
int layers_flatten(const int *layers, size_t count, uint64_t size, int merged, struct error *err);
