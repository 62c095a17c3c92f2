/* Writes the given pages of memory to a file, and sets its length to that of a full image. All
 * other pages keep their contents or remain holes. A page of zeros is written as data. */
#pragma once

#include "virtio/memory.h"

int pages_write(int fd, const struct guest_memory *memory, const struct bitmap *pages,
                struct error *err);

/* Sets the bit of each page that the guest may ever have touched. */
void pages_find_touched(const struct guest_memory *memory, struct bitmap *pages);
