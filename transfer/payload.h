/* Converts between a file and its objects, for both a store and a stream. Each step uses the
 * worker's codec, whose buffers are `plain` and `packed`. */
#pragma once

#include "transfer/session.h"

/* Cuts the file into chunks, and marks it as one that moves. */
int payload_plan(struct worker *worker, struct payload *payload, struct error *err);
/* Reads a chunk into `plain`, and works out its digest. */
int payload_read_chunk(struct worker *worker, struct payload *payload, struct chunk *chunk,
                       struct error *err);
/* Makes the object in `packed` from the chunk in `plain`, whose digest is known. */
int payload_pack_chunk(struct worker *worker, const struct payload *payload,
                       const struct chunk *chunk, struct error *err);
/* Puts the file's index into `packed`, and its digest into the bundle. Every chunk must already
 * have a digest. */
int payload_pack_index(struct worker *worker, struct payload *payload, struct error *err);
/* Works out the digest of the file's index, in one thread. */
int payload_digest(struct worker *worker, struct payload *payload, struct error *err);

/* Makes room in `packed` for the file's index. */
int payload_expect_index(struct worker *worker, const struct payload *payload, struct error *err);
/* These two check the object in `packed` before they use it, as the file's index or as a chunk to
 * write. */
int payload_take_index(struct worker *worker, struct payload *payload, struct error *err);
int payload_take_chunk(struct worker *worker, const struct payload *payload,
                       const struct chunk *chunk, struct error *err);

/* Returns 1 if the chunk is in the file already, or could be copied from its seed. */
int payload_find_chunk(struct worker *worker, const struct payload *payload,
                       const struct chunk *chunk, struct error *err);
