/* Writing chosen pages of memory to a file that is as long as an image. The others stay as they
 * are in it, or holes, and a page of zeros is data. */
#pragma once

#include "virtio/memory.h"

int pages_write(int fd, const struct guest_memory *memory, const struct bitmap *pages,
                struct error *err);

/* Sets each page that the guest may ever have touched. */
void pages_find_touched(const struct guest_memory *memory, struct bitmap *pages);
