/* A huge layer lies directly on a memory image and changes none of its bytes. It only lets a guest
 * use huge pages. Its data runs are copies of the image's warm blocks, each in one huge page of
 * tmpfs. Its zero runs are the blocks in which the image has nothing, so they are mapped as
 * anonymous memory. */
#pragma once

#include "snapshot/working_set.h"

/* Writes the huge layer of `image` into the empty file `layer`. It copies as many warm blocks as
 * fit into `room` bytes and get a huge page. */
int huge_layer_write(int layer, int image, const struct working_set *set, uint64_t room,
                     struct error *err);
