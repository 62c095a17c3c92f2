/* Moves a template's large files into and out of a guest. The host does not parse them. Both
 * functions report their failures in last_error(). */
#pragma once

#include "sandbox/guest_request.h"

/* Sends a file that holds the frames of a tree, which the guest stores as `path`. */
int bulk_send_tree(dayfly_sandbox *sandbox, int frames, const char *path);

/* Copies a guest's file into `to`, and keeps its holes. `to` is a sparse file of `size` bytes, and
 * does not grow. This takes the bytes that it writes from `*budget`, and fails with EDQUOT once
 * that is spent. */
int bulk_receive_sparse(dayfly_sandbox *sandbox, const char *path, int to, uint64_t size,
                        uint64_t *budget);

/* Works like bulk_receive_sparse, for a file of the root disk itself. `size` is a multiple of the
 * page's. */
int bulk_receive_from_disk(dayfly_sandbox *sandbox, const char *path, int to, uint64_t size);

typedef int bulk_extent_fn(void *context, uint64_t offset, const void *data, size_t size);

/* Receives the answer to a request for a sparse file of at most `size` bytes. */
int bulk_take_extents(struct guest_request *request, uint64_t size, bulk_extent_fn *take,
                      void *context);
