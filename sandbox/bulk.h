/* Moves a template's large files into and out of a guest. The host does not parse them. Both
 * functions report their failures in last_error(). */
#pragma once

#include "sandbox/dayfly.h"

/* Sends a file that holds the frames of a tree, which the guest stores as `path`. */
int bulk_send_tree(dayfly_sandbox *sandbox, int frames, const char *path);

/* Copies a guest's file into `to`, and keeps its holes. `to` is a sparse file of `size` bytes, and
 * does not grow. This takes the bytes that it writes from `*budget`, and fails with EDQUOT once
 * that is spent. */
int bulk_receive_sparse(dayfly_sandbox *sandbox, const char *path, int to, uint64_t size,
                        uint64_t *budget);
